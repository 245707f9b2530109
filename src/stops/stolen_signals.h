// An ignored signal wakes one traced thread, but whichever comes first takes it. If that is
// another, the one that woke returns from its call with no stop, so there is nothing to repair at.
// Our own stops make a thread come first.
#pragma once

#include <functional>

#include "targets/per_thread.h"
#include "targets/warnings.h"

namespace stacksnap {

class StolenSignals {
 public:
  // `is_exposed` says whether a thread is making long transfers, and `is_covered` whether we are
  // finishing one for it, so that it stops in any case.
  using Test = std::function<bool(const Thread&)>;
  StolenSignals(Warnings& warnings, Test is_exposed, Test is_covered)
      : warnings_(warnings),
        is_exposed_(std::move(is_exposed)),
        is_covered_(std::move(is_covered)) {}

  void note_transfer(const Thread& thread) { states_[thread.process].has_transfers = true; }

  // For every signal's stop. It tries to catch the siblings that the signal may have woken.
  void note_signal(Thread& taker, int signal);

  // Whether a stop of this thread could make it take a signal that is meant for such a sibling.
  bool could_steal(const Thread& thread);

  // Whether a sibling has taken any signal since `time`, or is about to.
  bool taken_since(const Thread& thread, Time time);

 private:
  struct ProcessState {
    bool has_transfers = false;
    Time signal_at;
    Time ignored_signal_at;
  };

  Warnings& warnings_;
  Test is_exposed_;
  Test is_covered_;
  PerProcess<ProcessState> states_;
};

}  // namespace stacksnap
