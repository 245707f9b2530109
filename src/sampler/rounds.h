// One round: the order in which threads are observed.
#pragma once

#include "sampler/idle_watch.h"
#include "sampler/visits.h"

namespace stacksnap {

// Belongs to the thread that made it, whose CPU it changes.
class Rounds : Sampling {
 public:
  Rounds(const Sampling& parts, Dispatcher& dispatcher, Turns& turns, Promptness& promptness,
         PerfSampler* perf);

  // `moment` is when it was due, and with --perf, when the clock events fired for it.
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
  void observe_now(Thread& thread);
  void observe_at_once(Thread& thread);
  void observe_or_put_in_line(Thread& thread);
  void observe_line();
  void observe_in_turn(Thread& thread, const IdleWatch::Pace& pace);
  size_t threads_in_spurt(const IdleWatch::Pace& pace) const;
  void observe_idle(Process& process);
  void observe_all();
  void stop_all();
  void survey_tasks();
  void retake(Thread& thread, Round round);

  Dispatcher& dispatcher_;
  Turns& turns_;
  Promptness& promptness_;
  Observer observer_;
  IdleWatch idle_watch_;
  Disturbance disturbance_;
  Visits visits_;

  Round round_;
  bool had_turns_ = false;      // the idle threads of some process, in the last round
  std::vector<Thread*> plain_;  // to be observed from wherever we are
};

}  // namespace stacksnap
