// The activity of every thread, and which of them are active: those that a round looks at first.
#pragma once

#include "sampler/activity.h"
#include "stops/tracees.h"

namespace stacksnap {

class Activities {
 public:
  Activities(Roster& roster, Tracees& tracees) : roster_(roster), tracees_(tracees) {}

  Activity& operator[](const Thread& thread) { return entries_[thread].activity; }

  // It may grow while events are served, so walk it by index.
  const std::vector<Thread*>& active() const { return active_; }
  bool is_idle(const Thread& thread) { return entries_[thread].idle; }
  void activate(Thread& thread);
  // Its last snapshot no longer holds.
  void expire(Thread& thread);

  // Takes in the threads that the roster has gained.
  void admit_arrivals();
  void begin_round(uint64_t number);
  // Whether it was active as this round began, or was born in it.
  bool is_seen_to(const Thread& thread) { return entries_[thread].active_in >= round_; }

  // Frees what has ended, and lets threads that have not run since `idle_since` become idle.
  void sweep(Time idle_since);

  struct Totals {
    size_t idle_threads = 0;
    // At least this much of the process's CPU time is that of threads that we do not sample.
    std::optional<int64_t> unsampled_ns;
  };
  Totals& totals(const Process& process) { return totals_[process]; }

 private:
  struct Entry {
    bool idle = false;
    uint64_t active_in = 0;
    Activity activity;
  };

  Roster& roster_;
  Tracees& tracees_;
  PerThread<Entry> entries_;
  PerProcess<Totals> totals_;
  std::vector<Thread*> active_;
  uint64_t round_ = 0;
};

}  // namespace stacksnap
