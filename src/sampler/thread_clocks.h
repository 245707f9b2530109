// Stacks for running threads that must not be stopped, from a clock event on each such thread. The
// thread pays for that at every switch, so it has one only for as long as it needs it.
#pragma once

#include <map>

#include "os/background.h"
#include "os/perf_events.h"
#include "sampler/dispatcher.h"

namespace stacksnap {

class ThreadClocks : Sampling {
 public:
  explicit ThreadClocks(const Sampling& parts) : Sampling(parts) {}

  // Counts it, now or once its first sample has come. Returns false if none ever will.
  bool count(Thread& thread, Round round);
  // After each round, and after the last. Returns whether any is still owed.
  bool settle(bool in_haste = false);

 private:
  struct Event {
    Tid tid = 0;
    std::shared_future<std::shared_ptr<PerfEvents>> opened;  // null if it was refused
    std::optional<Snapshot> last;
    std::vector<Round> owed;
    Time owed_since;
    Time needed_at;
  };

  void pay(Thread& thread, Event& event, bool in_haste);

  std::map<uint64_t, Event> events_;  // by the thread's generation
  bool is_forbidden_ = false;
};

}  // namespace stacksnap
