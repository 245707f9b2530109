// With --perf, counts running threads without a stop. The clock events of all CPUs fire together,
// just before each round, so every thread is still counted once in each: by its sample if it was on
// a CPU, and otherwise by a peek.
#pragma once

#include <random>
#include <set>

#include "sampler/perf_lineage.h"
#include "sampler/schedule.h"

namespace stacksnap {

class PerfSampler : Sampling {
 public:
  // Throws Error if the kernel refuses.
  explicit PerfSampler(const Sampling& parts);

  // Has the events fire at the schedule's next few rounds, unless they do already.
  void keep_in_step(Schedule& schedule);

  // Reads the records up to the round's moment, and counts each sampled thread that `admit` lets.
  void take(Round round, Time moment, const std::function<bool(Thread&)>& admit);
  // Between rounds.
  void catch_up(Time until) { take({}, until, nullptr); }
  bool has_counted(const Thread& thread) { return memos_[thread].counted_in == round_.number; }

  // For a thread that was on no CPU at the round's moment, but is not asleep now.
  void count_off_cpu(Thread& thread, Round round);
  // Before a peek is counted.
  void note_asleep(Thread& thread);
  // After the last round, again and again while any is owed.
  void wind_down(bool in_haste);
  // For a thread that has ended, or runs another program.
  void forget_stacks(Thread& thread);

  // True once after records were lost, which may have told of children and of execs.
  bool take_loss();

 private:
  struct Memo {
    uint64_t counted_in = 0;
    uint64_t streak = 0;  // of rounds on a CPU, up to that one
    bool has_run_stack = false;
    bool has_sleep_stack = false;
    bool owes_sleep = false;  // in all of the rounds that are owed
    uint64_t peeks = 0;
    uint64_t turns = 0;
    Switches switches;
    Switches lately;
    uint64_t read_in = 0;               // the round
    bool after_sleep = false;           // as its last wait for a CPU was taken to be
    std::optional<int64_t> counted_ns;  // of its time awake
  };

  void count(Thread& thread, const PerfRecord& record);
  void record_owed(Thread& thread, const PerfRecord& record);
  void note_running(Thread& thread);
  // Counts the rounds that are owed to its first sample as [running].
  void settle(Thread& thread);
  int64_t& counted_ns(const Thread& thread);
  bool has_woken(const Thread& thread, const Switches& lately);
  bool judge_switches(Thread& thread);
  bool was_queued(Thread& thread);

  PerfEvents events_;
  PerfLineage lineage_;
  PerThread<Memo> memos_;
  std::set<std::vector<std::string>> sleeps_;  // the kernel stacks that sleepers have had
  Round round_;
  int64_t period_ns_ = static_cast<int64_t>(1e9 / plan.frequency);
  Duration step_{};
  bool is_first_round_ = true;
  std::optional<Time> ends_at_;  // once the last round is over
  bool has_lost_ = false;
  Time made_up_at_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace stacksnap
