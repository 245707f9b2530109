// Turns an event into a thread that stands still with its call made good, and lets it go on.
#pragma once

#include "stops/events.h"
#include "stops/restraint.h"
#include "stops/tracees.h"

namespace stacksnap {

// A thread that waits for us. It must be resumed, or held, before the next event is asked for.
struct Stop {
  Thread& thread;
  Event event;
  Time noticed;
  std::optional<StopRequest> request;
  Reaction reaction;  // its `counted` rounds get the stack that `registers` lead to
  Registers registers;
  int64_t result = 0;        // of `call`
  std::optional<Call> call;  // that it was on its way out of
};

class Stops {
 public:
  Stops(Roster& roster, Warnings& warnings, TraceCounts& counts, Pid command);

  Tracees& tracees() { return tracees_; }
  Repairs& repairs() { return repairs_; }
  Restraint& restraint() { return restraint_; }
  Events& events() { return events_; }

  // None if the event leaves no thread waiting.
  std::optional<Stop> accept(const Event& event);

  // Also keeps the record of the longest wait. `cause` is what we would blame it on.
  void resume(const Stop& stop, LongestWait::Cause cause = LongestWait::Cause::Busy);

  // From hold() to release(), the threads that we asked to stop stay stopped when they are resumed.
  void hold(LongestWait::Cause cause) { holding_for_ = cause; }
  bool holding() const { return holding_for_.has_value(); }
  void release();

  // Whether a target would be harmed if we let go now.
  bool is_needed();
  // Serves an event, if one comes by `deadline`, and takes no sample. If we are `leaving`, a thread
  // that does not need us is let go at its stop.
  void serve_unsampled(Time deadline, bool leaving);

 private:
  struct Paused {
    Thread* thread;
    ptrace::Resume how;
    int signal;
    Time since;
    std::string_view at;
  };

  Thread* thread_for(const Event& event);
  void repair(Stop& stop);
  void let_go_on(const Paused& paused, LongestWait::Cause cause);

  Roster& roster_;
  TraceCounts& counts_;
  Pid command_;
  Repairs repairs_;
  Tracees tracees_;
  Restraint restraint_;
  Events events_;
  std::optional<LongestWait::Cause> holding_for_;
  std::vector<Paused> held_;
};

}  // namespace stacksnap
