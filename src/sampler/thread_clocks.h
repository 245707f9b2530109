// Stacks for running threads that must not be stopped, from a clock event on each such thread. The
// thread pays for that at every switch, so it has one only for as long as it needs it.
#pragma once

#include <map>

#include "os/background.h"
#include "os/perf_events.h"
#include "sampler/dispatcher.h"
#include "sampler/sources.h"

namespace stacksnap {

class ThreadClocks final : public StackSource, Sampling {
 public:
  explicit ThreadClocks(const Sampling& parts) : Sampling(parts) {}

  bool count(Thread& thread, Round round) override;
  void end_round() override { wind_down(false); }
  bool wind_down(bool in_haste) override;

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
