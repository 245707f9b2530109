// Shows that a process's idle threads are all still asleep, without a look at each.
#pragma once

#include "sampler/dispatcher.h"

namespace stacksnap {

// The proof has two halves, and where either fails every thread is looked at.
//
// A process's CPU clock is the sum of its threads' times, so it shows whether any idle thread has
// run and finished. But it misses one that is on a CPU now, whose time is added only at the next
// tick. So first, the machine's count of runnable threads must be made up of us and of threads
// that are known to be running.
class IdleProof {
 public:
  IdleProof(Activities& activities, Dispatcher& dispatcher)
      : activities_(activities), dispatcher_(dispatcher) {}

  // The first half. Call it before any thread is stopped.
  void begin_round(const Roster& roster);

  // The second. If it fails, look at each idle thread, and then call recount().
  bool holds(Process& process);
  void recount(Process& process);

 private:
  int64_t sampled_ns(const Process& process);
  void read_active(Process& process, bool running_only);

  Activities& activities_;
  Dispatcher& dispatcher_;
  RunQueue run_queue_;
  bool nobody_else_runs_ = false;
  std::optional<uint64_t> clock_ns_;
  std::vector<std::pair<Thread*, Progress>> runners_;
};

}  // namespace stacksnap
