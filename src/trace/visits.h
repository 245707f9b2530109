// Observes the threads whose stops skid, each from its own CPU.
#pragma once

#include <random>

#include "trace/disturbance.h"
#include "trace/observer.h"

namespace stacksnap {

class Visits {
 public:
  Visits(const Plan& plan, Recorder& recorder, Stops& stops, Observer& observer,
         Disturbance& disturbance, Promptness& promptness);

  // Takes on those of `active` that need a visit in this round, and puts the others in `rest`.
  void choose(Round round, std::span<Thread* const> active, std::vector<Thread*>& rest);

  // Observes those on the CPU that we have just woken on.
  void observe_at_start() { observe_here(false, nullptr); }

  // Goes to the CPUs of all the others. Returns those that it could not reach.
  std::span<Thread* const> tour();

 private:
  void visit(int cpu);
  Thread* find_ousted(int cpu);
  void nap_here();
  void observe_here(bool arrived, const Thread* ousted);
  void observe_local(Thread& thread, const Stat* stat);
  bool tells_sleep(const Thread& thread) const;

  const Plan& plan_;
  Recorder& recorder_;
  Stops& stops_;
  Observer& observer_;
  Disturbance& disturbance_;
  Promptness& promptness_;
  std::minstd_rand random_;

  Round round_;
  std::vector<Thread*> to_visit_;
  std::vector<Thread*> unreached_;
  std::vector<Thread*> told_;  // observed in this visit, and tells_sleep()
  std::vector<double> busy_by_cpu_;
};

}  // namespace stacksnap
