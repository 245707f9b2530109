// One round: looks at the threads that the policy chooses, and counts the rest as they last were.
#pragma once

#include "sampler/local_stops.h"

namespace stacksnap {

// Belongs to the thread that made it, whose CPU it changes.
class Rounds : Sampling {
 public:
  Rounds(const Sampling& parts, Dispatcher& dispatcher, Backpressure& backpressure,
         Promptness& promptness, StackSource& source);

  // `moment` is when it was due.
  void begin(Round round, Time moment);
  // Counts every thread once, `late` after we meant to. Returns how long it kept running threads
  // from running.
  Duration take(Duration late);

  // Whether nobody else wants our CPU, so that we may spin on it.
  bool may_spin() const { return !disturbance_.shared_a_cpu() && !promptness_.machine_is_full(); }

  // Learns from the worker's hints, and takes a sample again where one asks for that. Returns
  // whether any did.
  bool follow_hints();

  // Returns whether any round is still owed to a thread, or any other stop of ours is to come.
  bool settle_owed();

 private:
  // What a round needs of a quiet thread, so that it touches only those that it looks at.
  struct Quiet {
    Thread* thread = nullptr;
    History history;
    bool selected = false;
    bool rests = false;
    std::optional<uint32_t> held;  // its index in Watch::held
  };
  struct Watch {
    Policy policy;
    std::vector<Thread*> active;
    std::vector<Quiet> quiet;
    std::shared_ptr<const std::vector<HeldThreads::Member>> held;
    uint64_t sorted_at = 0;  // these two are of Process::changes
    uint64_t listed_at = 0;
    size_t quiet_selected = 0;
    int64_t quiet_ran_ns = 0;
    // Bounds on the CPU time that no known thread accounts for, since the last look at them all.
    std::optional<int64_t> most;
    int64_t least = 0;
  };

  void sort_threads(Process& process, Time now);
  void list_quiet(const Process& process, Watch& watch);
  void choose_threads();
  void look_at_quiet(Watch& watch, Quiet& entry);
  void observe_now(Thread& thread);
  void observe_at_once(Thread& thread);
  void observe_or_put_in_line(Thread& thread);
  void observe_line();
  void note_look(Watch& watch, Thread& thread);
  Policy::Verdict read_clock(const Process& process, Watch& watch);
  void observe_quiet(const Process& process);
  void observe_all();
  void stop_all();
  std::vector<TaskListing> list_tasks();
  void order_survey();
  void retake(Thread& thread, Round round);

  Dispatcher& dispatcher_;
  Backpressure& backpressure_;
  Promptness& promptness_;
  StackSource& source_;
  Observer observer_;
  Disturbance disturbance_;
  LocalStops local_stops_;
  Budget budget_{plan.frequency};
  PerProcess<Watch> watches_;

  Round round_;
  bool has_begun_ = false;
  size_t quiet_threads_ = 0;
  bool has_turns_ = false;      // the quiet threads of some process take them
  std::vector<Thread*> due_;    // active ones
  std::vector<Thread*> plain_;  // those of them that are observed from wherever we are
};

}  // namespace stacksnap
