// Finds the process that holds the file lock which a sleeper waits for.
#pragma once

#include <fcntl.h>

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// As /proc/locks and /proc/PID/fdinfo list one.
struct FileLock {
  // Only a Posix lock belongs to a process. The others belong to an open file, so their `pid`
  // merely says who took them, if that.
  enum class Kind : uint8_t { Flock, Posix, OpenFile };

  Kind kind = Kind::Flock;
  bool exclusive = false;
  Pid pid = 0;
  uint64_t device = 0;  // 0 if not known
  uint64_t inode = 0;
  int64_t first = 0;
  int64_t last = INT64_MAX;

  bool operator==(const FileLock&) const = default;
};

// The locks that have been granted.
std::vector<FileLock> parse_file_locks(std::string_view text);

bool excludes(const FileLock& granted, const FileLock& wanted);

// The device of a mount's file system, from `mountinfo`; 0 if it is not listed. It is the one that
// locks are listed under, which the one from stat(2) is not on btrfs or overlayfs.
uint64_t device_of_mount(std::string_view mountinfo, uint64_t mount_id);

struct LockRequest {
  Pid pid = 0;
  Tid tid = 0;
  int descriptor = -1;
  FileLock::Kind kind = FileLock::Kind::Flock;
  struct flock range {};  // for flock(2), all of the file
};

class FileLocks {
 public:
  void begin_round();

  // One of them, if the lock is shared. 0 if none can be found.
  Pid holder(const LockRequest& request);

  // After holder(), in the same round: every process that has the holder's open file, through
  // which any of them could let go. It searches the whole machine.
  std::vector<Pid> sharers(Tid waiter) const;

 private:
  struct Query;

  // Where a holder was last found, since checking is far cheaper than searching.
  struct Finding {
    Pid pid = 0;
    int descriptor = -1;
    Time search_due;
  };

  uint64_t device(const LockRequest& request, uint64_t mount_id);
  Finding search(const Query& query, bool everywhere);

  std::map<Tid, Finding> found_for_;                           // by waiter, in this round
  std::optional<std::vector<FileLock>> table_;                 // /proc/locks, in this round
  std::map<std::pair<Pid, uint64_t>, uint64_t> devices_;       // by mount, in this round
  std::map<std::pair<uint64_t, uint64_t>, Finding> findings_;  // by device and inode
};

}  // namespace stacksnap
