// One round: the order in which threads are observed.
#pragma once

#include "os/scheduler.h"
#include "trace/idle_proof.h"
#include "trace/visits.h"

namespace stacksnap {

// Belongs to the thread that made it, whose CPU it changes.
class Rounds {
 public:
  Rounds(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops, TraceCounts& counts);

  // Counts every thread once, `late` after we meant to. Returns how long it kept running threads
  // from running.
  Duration take(Round round, Duration late);

  // Whether nobody else wants our CPU, so that we may spin on it.
  bool may_spin() const { return !disturbance_.shared_a_cpu() && !promptness_.machine_is_full(); }

  // Counts one thread in a round that is over.
  void retake(Thread& thread, Round round);

  // Returns whether any round is still owed to a thread, or any other stop of ours is to come.
  bool settle_owed();

 private:
  void observe_now(Thread& thread);
  void observe_idle(Process& process);
  void stop_all();

  const Plan& plan_;
  Roster& roster_;
  Recorder& recorder_;
  Stops& stops_;
  TraceCounts& counts_;
  Observer observer_;
  IdleProof proof_;
  Promptness promptness_;
  Disturbance disturbance_;
  Visits visits_;

  Round round_;
  std::vector<Thread*> plain_;  // to be observed from wherever we are
};

}  // namespace stacksnap
