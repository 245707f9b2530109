// Keeps each process's active and quiet threads, gives the policy its facts, and counts the threads
// that are not due as they last were.
#pragma once

#include "sampler/observer.h"

namespace stacksnap {

class Watchlist : Sampling {
 public:
  Watchlist(const Sampling& parts, Dispatcher& dispatcher, Observer& observer,
            Promptness& promptness)
      : Sampling(parts), dispatcher_(dispatcher), observer_(observer), promptness_(promptness) {}

  struct Choice {
    std::vector<Thread*> due;  // active ones
    size_t quiet = 0;
    bool has_turns = false;  // the quiet threads of some process take them
  };
  const Choice& choose(Round round);
  // Calls `look` for those that are due.
  using Looker = std::function<void(Thread&)>;
  void observe_quiet(const Process& process, const Looker& look);
  // After the looks at the active threads, which `took` so long.
  void end_round(Duration took);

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
  void look_at_quiet(Watch& watch, Quiet& entry, const Looker& look);
  void note_look(Watch& watch, Thread& thread);
  Policy::Verdict read_clock(const Process& process, Watch& watch);

  Dispatcher& dispatcher_;
  Observer& observer_;
  Promptness& promptness_;
  Budget budget_{plan.frequency};
  PerProcess<Watch> watches_;
  Round round_;
  bool has_begun_ = false;
  Choice choice_;
};

}  // namespace stacksnap
