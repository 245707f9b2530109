// Since when a thread has slept, also from before the run.
#pragma once

#include <map>
#include <optional>

#include "os/scheduler.h"

namespace stacksnap {

Duration unix_now();

// The scheduler notes when a thread last ran, by a clock of that CPU's own, which leaves out the
// time of interrupts and of other virtual machines. So we visit the CPU to read the same clock.
class SleepClock {
 public:
  // A Unix time in whole milliseconds; 0 where the kernel does not say.
  Duration asleep_since(Pid pid, Tid tid);

 private:
  struct Offset {
    Duration to_unix{};
    Time read_at;
  };

  CpuPin pin_;
  std::map<int, Offset> offsets_;  // by CPU
};

}  // namespace stacksnap
