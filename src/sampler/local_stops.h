// Observes the threads whose stops skid, each from its own CPU.
#pragma once

#include <random>

#include "sampler/disturbance.h"
#include "sampler/observer.h"

namespace stacksnap {

class LocalStops : Sampling {
 public:
  LocalStops(const Sampling& parts, Dispatcher& dispatcher, Observer& observer,
             Disturbance& disturbance, Promptness& promptness);

  // Takes on those of `due` that need a visit to their CPU, and puts the others in `rest`.
  void choose(Round round, std::span<Thread* const> due, std::vector<Thread*>& rest);

  // Observes those on the CPU that we have just woken on.
  void observe_at_start() { observe_here(false, nullptr); }

  // Leaves our CPU to the thread that we have taken it from, until the tour has ended.
  void step_aside() { pin_.move_away(); }

  // Goes to the CPUs of all the others. Returns those that it could not reach.
  std::span<Thread* const> tour();
  bool may_visit(int cpu) const { return pin_.allows(cpu); }

 private:
  struct Memo {
    uint64_t ran_ns_at_arrival = 0;
    std::optional<std::pair<uint64_t, uint64_t>> ticks;  // in all, and in the kernel
    std::optional<uint64_t> preemptions;                 // as we last left it to run
  };

  void visit(int cpu);
  void count_ticks(const Thread& thread, const Stat& stat);
  Thread* find_preempted(int cpu);
  bool has_moved_on(Thread& thread);
  void nap_here();
  void observe_here(bool arrived, const Thread* preempted);
  void observe_local(Thread& thread, std::optional<Stat> stat);
  bool tells_sleep(const Thread& thread) const;

  Dispatcher& dispatcher_;
  Observer& observer_;
  Disturbance& disturbance_;
  Promptness& promptness_;
  CpuPin pin_;
  std::minstd_rand random_;
  PerThread<Memo> memos_;

  Round round_;
  std::vector<Thread*> to_visit_;
  std::vector<Thread*> unreached_;
  std::vector<Thread*> watched_for_sleep_;  // observed in this visit, and tells_sleep()
  std::vector<double> busy_by_cpu_;
};

}  // namespace stacksnap
