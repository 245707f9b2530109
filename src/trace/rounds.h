// One round: the order in which threads are observed, and from which CPU.
#pragma once

#include <random>

#include "os/scheduler.h"
#include "trace/idle_proof.h"
#include "trace/observer.h"

namespace stacksnap {

// Belongs to the thread that made it, whose CPU it changes.
class Rounds {
 public:
  Rounds(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops, TraceCounts& counts);

  // Counts every thread once, `late` after we meant to. Returns how long it kept running threads
  // from running.
  Duration take(Round round, Duration late);

  // Counts one thread in a round that is over.
  void retake(Thread& thread, Round round);

  // Returns whether any round is still owed to a thread.
  bool settle_owed();

 private:
  void choose_visits();
  void nap_here();
  void observe_here(bool arrived);
  void observe_local(Thread& thread, const Stat* stat);
  void observe_now(Thread& thread);
  void await_displaced();
  void observe_idle(Process& process);
  void visit_cpus();
  void stop_all();

  const Plan& plan_;
  Roster& roster_;
  Recorder& recorder_;
  Stops& stops_;
  TraceCounts& counts_;
  Observer observer_;
  IdleProof proof_;
  Promptness promptness_;
  std::minstd_rand random_;

  Round round_;
  Duration disturbed_{};
  std::vector<Thread*> plain_;      // to be observed from wherever we are
  std::vector<Thread*> to_visit_;   // to be observed from their own CPU
  std::vector<Thread*> displaced_;  // asked to stop, and waiting for our CPU to do so
  std::vector<double> busy_by_cpu_;
};

}  // namespace stacksnap
