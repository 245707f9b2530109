// For --perf: stacks from a clock event on each CPU, and births from the same rings. The events all
// fire just before each round, so every thread is still counted once in each: by its sample if it
// was on a CPU, and otherwise by a look.
#pragma once

#include <random>
#include <set>

#include "sampler/perf_lineage.h"
#include "sampler/sources.h"
#include "stops/attacher.h"

namespace stacksnap {

class CpuClocks final : public StackSource, public BirthSource, Sampling {
 public:
  // Throws Error if the kernel refuses.
  CpuClocks(const Sampling& parts, Attacher& attacher);

  void keep_in_step(Schedule& schedule) override;
  void begin_round(Round round, Time moment, const Admit& admit) override;
  bool has_counted(const Thread& thread) override {
    return memos_[thread].counted_in == round_.number;
  }
  bool count(Thread& thread, Round round) override;
  void note_asleep(Thread& thread) override;
  bool wind_down(bool in_haste) override;

  void admit_births() override;
  void catch_up(Time until) override { take(until, Time::max(), nullptr); }
  bool tells_of_threads() const override { return true; }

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

  void take(Time until, Time samples_from, const Admit& admit);
  void count_sample(Thread& thread, const PerfRecord& record);
  // For a thread that has ended, or runs another program.
  void forget_stacks(Thread& thread);
  void record_owed(Thread& thread, const PerfRecord& record);
  void note_running(Thread& thread);
  // Counts the rounds that are owed to its first sample as [running].
  void settle(Thread& thread);
  int64_t& counted_ns(const Thread& thread);
  bool has_woken(const Thread& thread, const Switches& lately);
  bool judge_switches(Thread& thread);
  bool was_queued(Thread& thread);

  Attacher& attacher_;
  PerfEvents events_;
  PerfLineage lineage_;
  PerThread<Memo> memos_;
  std::set<std::vector<std::string>> sleeps_;  // the kernel stacks that sleepers have had
  Round round_;
  int64_t period_ns_ = static_cast<int64_t>(1e9 / plan.frequency);
  Duration step_{};
  bool is_first_round_ = true;
  std::optional<Time> ends_at_;  // once the last round is over
  bool has_lost_ = false;        // records, which may have told of children and of execs
  uint64_t started_ = ticks_since_boot();
  Time made_up_at_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace stacksnap
