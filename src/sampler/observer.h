// Counts one thread in one round: reads what choose_way() needs, and does what it says.
#pragma once

#include "sampler/backpressure.h"
#include "sampler/sources.h"

namespace stacksnap {

class Observer : Sampling {
 public:
  Observer(const Sampling& parts, Dispatcher& dispatcher, Backpressure& backpressure,
           StackSource& source)
      : Sampling(parts), dispatcher_(dispatcher), backpressure_(backpressure), source_(source) {}

  // Before all else in a round: counts the threads that the source has caught at `moment`.
  void begin_round(Round round, Time moment);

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
  StackSource& source_;
  PerThread<Memo> memos_;
  PerProcess<uint64_t> exec_checked_in_;  // the round
};

}  // namespace stacksnap
