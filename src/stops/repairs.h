// Undoes what a stop, or a signal that only our tracing lets through, has done to a thread's call.
// What cannot be undone is said and counted.
#pragma once

#include <atomic>

#include "core/counts.h"
#include "stops/finisher.h"
#include "stops/life.h"
#include "stops/rewinder.h"
#include "stops/stolen_signals.h"
#include "targets/per_thread.h"
#include "targets/warnings.h"

namespace stacksnap {

class Repairs {
 public:
  // `finishing` is kept as the count of threads whose registers are not their own.
  Repairs(Warnings& warnings, TraceCounts& counts, std::atomic<int>& finishing);

  // For every stop, first of all. It sees to a call that is being finished, and may amend the
  // reaction. Returns false if there is none, and so mend() has its turn.
  bool carry_on(Thread& thread, const Event& event, Life& life, Reaction& reaction);

  // For a stop at the end of a call.
  void mend(Thread& thread, const Event& event, const arch::RawRegisters& raw,
            arch::FinishedCall finished, Life& life, Reaction& reaction);

  // If we are killed while we finish a call, its count is wrong. So a thread that makes blocking
  // transfers is not stopped until a second after its last. note_asleep() is for each new sleep,
  // and is_unsafe_to_stop(), which warns, for a thread that is running.
  void note_asleep(Thread& thread, const std::optional<Call>& call);
  bool is_unsafe_to_stop(Thread& thread);
  bool is_left_alone(const Thread& thread);

  bool finishing(const Thread& thread) { return states_[thread].finisher != nullptr; }
  // From now on, calls are left as far as they have come.
  void give_up() { giving_up_ = true; }
  // For one that has ended or run exec, or which we leave though it is finishing().
  void forget(const Thread& thread);
  void abandon(Thread& thread);

 private:
  enum class Harm { Interrupted, CutShort, PerhapsCutShort, LeftAtEnd };
  enum class Culprit { Stop, StopAll, IgnoredSignal };

  struct ThreadState {
    Rewinder rewinder;
    std::unique_ptr<Finisher> finisher;
    Culprit culprit = Culprit::Stop;  // of the last cut
    bool sigpipe_is_ours = false;
    bool in_transfer = false;  // when it was last seen
    bool receives = false;
    bool warned = false;
    Time left_alone_until;
    Time armed_at;
  };

  void report(Thread& thread, const Call& call, Harm harm, Culprit culprit);
  void note_transfer(Thread& thread, const Call& call);
  void end_finishing(ThreadState& state);
  bool restart(Thread& thread, const arch::RawRegisters& raw, const arch::FinishedCall& finished,
               Life& life, Reaction& reaction);

  Warnings& warnings_;
  TraceCounts& counts_;
  PerThreadUntilExec<ThreadState> states_;
  StolenSignals stolen_;
  std::atomic<int>& finishing_;
  bool giving_up_ = false;
};

}  // namespace stacksnap
