// The worker: unwinds, names, counts and writes. It may take its time, which costs the target
// nothing.
#pragma once

#include <atomic>

#include "app/console.h"
#include "app/crash_teller.h"
#include "app/missing_symbols.h"
#include "app/options.h"
#include "app/summary.h"
#include "sampler/channel.h"
#include "waits/kernel_frames.h"

namespace stacksnap {

class Worker {
 public:
  Worker(const Options& options, Channel& channel, Outputs& outputs, const std::string& subject);

  // Returns when the channel is closed and everything is written. Throws Error if an output fails.
  // If no round was taken and `failed` is set by then, no output is touched.
  void run(const std::atomic<bool>& failed);

  // Any thread: gives up waiting for debug files from the network.
  void hurry() { modules_.stop_downloading(); }

  const Summary& summary() const { return summary_; }

 private:
  // A thread's last snapshot.
  struct Slot {
    uint64_t serial = 0;
    Named named;
    std::string_view incomplete;  // the cause, if it is
    bool unproven = false;
    bool running_unseen = false;
    CpuTimes cpu;
  };

  void count(const RawSample& sample);
  void add(Slot& slot, const Named& named, Round round, uint64_t times, bool repeats);
  void count_held(const HeldThreads& held);
  void add_held(uint32_t slot);
  void add_all_held();
  void pass_on(const RawSurvey& raw);
  void count_tasks(const TaskListing& survey);
  void hint(const RawSample& sample, const Walk& walk);
  bool digest(const RawSample& sample, Slot& slot);
  void flush();
  bool matches_no_thread() const;
  void require_samples() const;
  void note_round(Round round);
  void forget_stacks();
  RunInfo run_info() const;

  const Options& options_;
  Channel& channel_;
  Outputs& outputs_;
  std::string subject_;
  Modules modules_;
  Unwinder unwinder_;
  Namer namer_;
  ProgressLine progress_;
  std::optional<CrashTeller> crash_teller_;

  std::array<std::vector<Slot>, 2> slots_;  // by RawSample::on_cpu
  // Unless an output needs each round, a held thread's samples are added up here for a while.
  struct Held {
    uint64_t serial = 0;
    uint64_t rounds = 0;
    Round last;
  };
  std::vector<Held> held_;  // by slot
  Named restated_;
  std::optional<KernelSymbols> kernel_symbols_;
  Summary summary_;
  MissingSymbols missing_symbols_;
  Duration started_{};  // Unix time
  uint64_t latest_round_ = 0;
  bool adds_up_;
  size_t forget_at_;
};

}  // namespace stacksnap
