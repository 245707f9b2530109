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

  // Whether nobody else wants our CPU, so that we may spin on it.
  bool may_spin() const { return !shared_a_cpu_ && !promptness_.machine_is_full(); }

  // Counts one thread in a round that is over.
  void retake(Thread& thread, Round round);

  // Returns whether any round is still owed to a thread.
  bool settle_owed();

 private:
  void choose_visits();
  void nap_here();
  Thread* find_ousted(int cpu);
  void observe_here(bool arrived, const Thread* ousted);
  bool tells_sleep(const Thread& thread) const;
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
  bool shared_a_cpu_ = false;
  std::vector<Thread*> plain_;      // to be observed from wherever we are
  std::vector<Thread*> to_visit_;   // to be observed from their own CPU
  std::vector<Thread*> displaced_;  // asked to stop, and waiting for our CPU to do so
  std::vector<Thread*> told_;       // observed in this visit, and tells_sleep()
  std::vector<double> busy_by_cpu_;
};

}  // namespace stacksnap
