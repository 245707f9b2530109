// Finds the process that holds the file lock which a sleeper waits for.
#pragma once

#include <fcntl.h>

#include <map>
#include <optional>
#include <vector>

#include "waits/lock_table.h"

namespace stacksnap {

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
    Time searched_at;
    Duration took{};
  };

  uint64_t device(const LockRequest& request, uint64_t mount_id);
  Finding search(const Query& query, bool everywhere);

  std::map<Tid, Finding> found_for_;                           // by waiter, in this round
  std::optional<std::vector<FileLock>> table_;                 // /proc/locks, in this round
  std::map<std::pair<Pid, uint64_t>, uint64_t> devices_;       // by mount, in this round
  std::map<std::pair<uint64_t, uint64_t>, Finding> findings_;  // by device and inode
};

}  // namespace stacksnap
