// Counts one thread in one round: reads what choose_way() needs, and does what it says.
#pragma once

#include "sampler/backpressure.h"
#include "sampler/perf_sampler.h"
#include "sampler/thread_clocks.h"

namespace stacksnap {

class Observer : Sampling {
 public:
  Observer(const Sampling& parts, Dispatcher& dispatcher, Backpressure& backpressure,
           PerfSampler* perf)
      : Sampling(parts), dispatcher_(dispatcher), backpressure_(backpressure), perf_(perf) {}

  // With --perf, before all else in a round: counts the threads that were on a CPU at `moment`.
  void observe_on_cpu(Round round, Time moment);

  struct Moment {
    Round round;
    std::optional<Stat> stat;     // if it was only just read
    bool woke_meanwhile = false;  // it was asleep as we took its CPU
  };
  // Returns the request, if it asked the thread to stop.
  std::optional<StopRequest> observe(Thread& thread, Moment moment);

  // The same for --stop-all, which stops sleepers too.
  std::optional<StopRequest> observe_by_stop(Thread& thread, Round round);

  // Counts a thread as its last look found it.
  void hold(Thread& thread, Round round);

  // A thread that went to sleep before it could stop is seen there instead.
  void settle_owed(Thread& thread);

  ThreadClocks& clocks() { return clocks_; }

 private:
  enum class Peek { Done, Moved, Running, InOurStop, Gone };

  struct Memo {
    bool woke_during_peek = false;
    std::optional<Schedstat> runnable_with;  // while a stop is awaited
  };

  bool admit(Thread& thread, const std::optional<Stat>& stat);
  std::optional<Evidence> gather(Thread& thread, const std::optional<Stat>& stat);
  bool notice_exec(Thread& thread, Round round);
  void defer(Thread& thread, Round round);
  void reuse(Thread& thread, Round round, const Evidence& evidence);
  void record(Thread& thread, const Look& look, std::unique_ptr<Capture> capture,
              std::span<const Round> rounds);
  Peek peek(Thread& thread, const Schedstat& before, std::span<const Round> rounds);
  Peek peek_asleep(Thread& thread, const Look& look, const SyscallInfo& where,
                   std::span<const Round> rounds);
  std::optional<StopRequest> stop(Thread& thread, StopRequest request);
  void count_unseen(Thread& thread, Round round);

  Dispatcher& dispatcher_;
  Backpressure& backpressure_;
  PerfSampler* perf_;  // null without --perf
  ThreadClocks clocks_{*this};
  PerThread<Memo> memos_;
  PerProcess<uint64_t> exec_checked_in_;  // the round
};

}  // namespace stacksnap
