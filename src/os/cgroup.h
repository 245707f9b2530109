// How often a process's cgroup has used up its CPU quota, and has waited for memory.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/ids.h"

namespace stacksnap {

// Totals since the cgroup was made.
struct Throttling {
  std::string path;        // clean text
  uint64_t periods = 0;    // of its quota, in which it had work
  uint64_t throttled = 0;  // of those
};

// Of the process's cgroup, v1 or v2, or of the one above it that is throttled most. None if no
// quota applies.
std::optional<Throttling> read_throttling(Pid pid);

// For how long some thread of its cgroup has waited for memory, in whole milliseconds; 0 without
// v2.
Duration read_memory_stall(Pid pid);

// Asks for a few processes a few times a second, however often it is called.
class ThrottleWatch {
 public:
  std::optional<Throttling> look(Pid pid, Duration now);

 private:
  Duration since_{};
  std::set<Pid> asked_;
};

}  // namespace stacksnap
