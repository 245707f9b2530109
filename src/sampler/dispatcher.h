// Serves events, and samples each stopped thread that is owed rounds. A followed target waits for
// this at every signal, fork and exec, so whatever loops on the tracer calls serve_if_due().
#pragma once

#include "os/scheduler.h"
#include "sampler/capturer.h"
#include "sampler/crashes.h"
#include "sampler/recorder.h"
#include "stops/skid.h"
#include "stops/stops.h"

namespace stacksnap {

// The tracer's parts that most others need.
struct Sampling {
  const Plan& plan;
  TraceCounts& counts;
  Roster& roster;
  Stops& stops;
  Tracees& tracees;
  Activities& activities;
  RuntimeReaders& readers;
  Capturer& capturer;
  Recorder& recorder;
};

class Dispatcher : Sampling {
 public:
  Dispatcher(const Sampling& parts, Promptness& promptness)
      : Sampling(parts), promptness_(promptness) {}

  // Serves the events that are waiting. It is cheap when there are none.
  void serve();
  void serve_if_due(Duration interval = std::chrono::microseconds(50)) {
    if (Clock::now() - stops.events().looked_at() > interval) serve();
  }

  // The same for a long stretch of work, which also leaves our CPU for a moment now and then: a
  // thread that we have resumed may be queued behind us.
  void give_way();
  // Leaves our CPU for so long, except to serve events.
  void rest(Duration length);
  // For how long those two have left it since the last call.
  Duration take_given_way() { return std::exchange(given_way_, {}); }

  // Sleeps, serving events. Returns at `deadline`, or after serving some.
  void wait(Time deadline);

  // Spins for a moment, in case the thread stops at once: that is sooner than we would wake.
  void poll_for(Thread& thread, Time asked_at);

  // Sleeps until each of `threads` has stopped, but not past `deadline`.
  void wait_for(std::span<Thread* const> threads, Time deadline);

  // The next round should not begin before this, or some thread would be held too much.
  Time rested_at() const { return rested_at_; }

  Skid& skid(const Thread& thread) { return skids_[thread]; }

 private:
  void dispatch(const Event& event);
  void sample(const Stop& stop);
  void report_crash(Thread& thread, int signal);
  struct Resumption {
    Duration pause{};
    std::optional<Schedstat> schedstat;
    bool slow = false;
  };
  Resumption resume_sampled(const Stop& stop);
  void learn_skid(const Stop& stop, const StopRequest& request, bool slow);

  Promptness& promptness_;
  PerThreadUntilExec<Skid> skids_;
  Crashes crashes_;
  Time slept_at_ = Clock::now();
  Duration given_way_{};
  Time rested_at_;
};

}  // namespace stacksnap
