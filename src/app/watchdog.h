// Notices that one of our threads hangs in the kernel, as on a lock that a target holds.
#pragma once

#include "os/procfs.h"

namespace stacksnap {

class Watchdog {
 public:
  // Call it several times a second. True once the thread has been in one uninterruptible sleep for
  // `limit`.
  bool is_stuck(Tid ours, Duration limit);

 private:
  std::optional<Schedstat> schedstat_;
  Time since_;
};

}  // namespace stacksnap
