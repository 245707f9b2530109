// Decides how often a process's idle threads are looked at, so that cost follows the active ones.
#pragma once

#include "sampler/dispatcher.h"

namespace stacksnap {

// A process's CPU clock is the sum of its threads' times. So what is left of it, less the times
// that we know, grows only if an idle thread has run, and a look at each then finds which. The
// kernel adds a thread's time at a tick or a switch, so that can be a tick late, and a brief wake
// is over by then.
//
// That would hide the work of a pool, in which nearly every wake is of an idle thread. So while
// such wakes keep coming the clock is not asked. The threads take turns, whatever they do, and each
// look stands for the rounds until the next. That is coarser, but favours no length of work.
class IdleWatch {
 public:
  IdleWatch(const Plan& plan, Activities& activities, Dispatcher& dispatcher)
      : plan_(plan), activities_(activities), dispatcher_(dispatcher) {}

  struct Pace {
    uint64_t stride = 1;  // each is to be looked at once in so many rounds
    bool by_turns = false;
    bool late = false;  // the last round took them for asleep on the clock's word
  };
  // Once in each round, after the active threads.
  Pace pace(Process& process, Round round);

  // Before a look by turns. Brief work would be over in the time that it takes to open a file.
  void prepare(Thread& thread);
  // For an idle thread that has run. Returns whether it is to go on taking turns.
  bool note_wake(const Thread& thread, const Pace& pace);

  uint64_t rounds_in_a_second() const { return static_cast<uint64_t>(plan_.frequency) + 1; }

 private:
  struct Crowd {
    // Bounds on what is left of the clock, since the last look at all of them.
    std::optional<int64_t> most;
    int64_t least = 0;
    Time stirred_at;
    uint64_t stirred_in = 0;  // the round
    bool by_turns = false;
    size_t wakes = 0;  // since they began to take turns
  };
  struct Waker {
    Time woke_at;
    int times = 0;  // with no long rest between them
    bool prepared = false;
  };

  int64_t known_ns(const Process& process, bool read);
  bool has_slept(const Process& process, Crowd& crowd);
  void stir(Crowd& crowd) const;

  const Plan& plan_;
  Activities& activities_;
  Dispatcher& dispatcher_;
  uint64_t round_ = 0;
  PerProcess<Crowd> crowds_;
  PerThread<Waker> wakers_;
};

}  // namespace stacksnap
