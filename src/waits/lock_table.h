// File locks as /proc/locks and /proc/PID/fdinfo list them, and which of them exclude which.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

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

}  // namespace stacksnap
