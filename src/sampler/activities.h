// The activity of every thread, and which of them are active: those that a round looks at first.
#pragma once

#include "sampler/activity.h"
#include "stops/tracees.h"

namespace stacksnap {

// A thread that has not been seen to run for this long is idle: it is looked at last, or not at all
// (IdleWatch).
constexpr Duration kIdleAfter = std::chrono::seconds(2);
// So many idle threads in one process are a crowd.
constexpr size_t kLeastCrowd = 32;
// In a crowd a wake can be noticed late, so this many that have woken once stay active.
constexpr size_t kKeptActive = 16;

class Activities {
 public:
  Activities(Roster& roster, Tracees& tracees) : roster_(roster), tracees_(tracees) {}

  Activity& operator[](const Thread& thread) { return entries_[thread].activity; }

  // It may grow while events are served, so walk it by index.
  const std::vector<Thread*>& active() const { return active_; }
  bool is_idle(const Thread& thread) { return entries_[thread].idle; }
  void activate(Thread& thread);
  // Such a thread has run, but is looked at only when it would be if it were still idle.
  bool takes_turns(const Thread& thread) { return entries_[thread].takes_turns; }
  void set_takes_turns(const Thread& thread, bool takes) { entries_[thread].takes_turns = takes; }
  // Its last snapshot no longer holds.
  void expire(Thread& thread);

  // Takes in the threads that the roster has gained.
  void admit_arrivals();
  void begin_round(uint64_t number);
  // Whether it was active as this round began, and takes no turns, or was born in it.
  bool is_seen_to(const Thread& thread) { return entries_[thread].active_in >= round_; }

  // Frees what has ended, and lets threads that have not run since `idle_since` become idle.
  void sweep(Time idle_since);

  struct Totals {
    size_t idle_threads = 0;
    size_t crowd = 0;          // those of them that are selected
    bool is_pool = false;      // so many of them wake that none is worth keeping active
    uint64_t idle_ran_ns = 0;  // their CPU time, as each became idle
  };
  Totals& totals(const Process& process) { return totals_[process]; }

 private:
  struct Entry {
    bool idle = false;
    bool in_crowd = false;
    bool takes_turns = false;
    uint64_t active_in = 0;
    uint64_t idle_ran_ns = 0;
    Activity activity;
  };

  bool leave_idle(const Thread& thread);

  Roster& roster_;
  Tracees& tracees_;
  PerThread<Entry> entries_;
  PerProcess<Totals> totals_;
  std::vector<Thread*> active_;
  uint64_t round_ = 0;
};

}  // namespace stacksnap
