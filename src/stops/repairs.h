// Undoes what a stop, or a signal that only our tracing lets through, has done to a thread's call.
// What cannot be undone is said and counted.
#pragma once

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
  Repairs(Warnings& warnings, TraceCounts& counts);

  // For every stop, first of all. It sees to a call that is being finished, and may amend the
  // reaction. Returns false if there is none, and so repair_call() has its turn.
  bool continue_repair(Thread& thread, const Event& event, Life& life, Reaction& reaction);

  // For a stop at the end of a call.
  void repair_call(Thread& thread, const Event& event, const arch::RawRegisters& raw,
                   arch::FinishedCall finished, Life& life, Reaction& reaction);

  // A transfer is better not cut at all. So a thread that makes blocking ones is not stopped until
  // a second after its last. note_asleep() is for each new sleep, and is_unsafe_to_stop(), which
  // warns, for a thread that is running.
  void note_asleep(Thread& thread, const std::optional<Call>& call);
  bool is_unsafe_to_stop(Thread& thread);
  bool is_left_alone(const Thread& thread);
  // Whether a thread that has never been stopped writes so much at a time that it should first be
  // peeked once more. True only a few times.
  bool wants_another_peek(const Thread& thread);

  bool finishing(const Thread& thread) { return states_[thread].finisher != nullptr; }
  bool finishing_any() const { return finishing_ > 0; }
  // For one that has ended or run exec.
  void forget(const Thread& thread);

 private:
  enum class Harm { Interrupted, CutShort, PerhapsCutShort };
  enum class Culprit { Stop, StopAll, IgnoredSignal };

  struct ThreadState {
    Rewinder rewinder;
    std::unique_ptr<Finisher> finisher;
    Culprit culprit = Culprit::Stop;  // of the last cut
    bool sigpipe_is_ours = false;
    bool in_transfer = false;  // when it was last seen
    bool was_harmed = false;   // by a stop, beyond repair
    std::optional<int> peeks_wanted;
    Time left_alone_until;
    Time armed_at;
  };

  void report(Thread& thread, const Call& call, Harm harm, Culprit culprit);
  void note_transfer(Thread& thread);
  void end_finishing(ThreadState& state);
  void avoid_restart_syscall(Thread& thread, const arch::RawRegisters& raw, const Call& call,
                             Reaction& reaction);
  bool restart(Thread& thread, const arch::RawRegisters& raw, const arch::FinishedCall& finished,
               Life& life, Reaction& reaction);

  Warnings& warnings_;
  TraceCounts& counts_;
  PerThreadUntilExec<ThreadState> states_;
  StolenSignals stolen_;
  int finishing_ = 0;
};

}  // namespace stacksnap
