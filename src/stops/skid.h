// Whether a thread must be stopped from its own CPU.
#pragma once

#include <algorithm>

#include "os/procfs.h"

namespace stacksnap {

// An interrupt from another CPU takes microseconds to arrive, and any return from a call in that
// time takes the stop. So a thread that makes frequent calls would seem to be always in one.
//
// Only such a remote stop shows whether this is so. When too many land on a call, the next many
// stops are made from the thread's own CPU, and then remote ones are tried again.
class Skid {
 public:
  bool was_on_call = false;  // the last stop

  bool prone() const { return local_left_ > 0; }

  // One that sleeps and wakes all the time makes frequent calls, but may never be stopped: if our
  // CPU is that of the thread that feeds it, it is asleep before we can look.
  void note_schedstat(const Schedstat& before, const Schedstat& now) {
    constexpr uint64_t kShortTurnNs = 300'000;
    const uint64_t turns = now.turns - before.turns;
    // We ourselves take it off its CPU up to four times in a round.
    const bool often = turns > 6 && now.ran_ns - before.ran_ns < turns * kShortTurnNs;
    if (often && before.ran_ns != 0) local_left_ = std::max(local_left_, kBriefSpan);
  }

  void stopped_locally() { local_left_ = std::max(local_left_ - 1, 0); }

  void stopped_remotely(bool on_call) {
    if (prone()) return;
    suspicion_ = std::max(suspicion_ + (on_call ? kForgiven : -1), 0);
    if (suspicion_ == 0) span_ = kFirstSpan;
    if (suspicion_ <= kTooMuch) return;
    suspicion_ = kTooMuch;
    local_left_ = span_;
    span_ = std::min(span_ * 2, kLongestSpan);
  }

 private:
  // So many stops that land elsewhere make up for one on a call.
  static constexpr int kForgiven = 48;
  // Two on a call in close succession, or three further apart. One alone may be chance.
  static constexpr int kTooMuch = 2 * kForgiven - 12;
  static constexpr int kBriefSpan = 16;
  static constexpr int kFirstSpan = 128;
  static constexpr int kLongestSpan = 1024;

  int suspicion_ = 0;
  int local_left_ = 0;
  int span_ = kFirstSpan;
};

}  // namespace stacksnap
