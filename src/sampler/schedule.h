// When rounds are taken: each at a random moment of its own slot, with slots on absolute time.
#pragma once

#include <algorithm>
#include <random>

#include "core/ids.h"

namespace stacksnap {

class Schedule {
 public:
  Schedule(double frequency, Time start, uint64_t seed);

  // The moment of the next round.
  Time due() const { return due_; }
  Duration period() const { return Duration(static_cast<int64_t>(period_ns_)); }

  // Lays the slots anew.
  void restart(Time start) {
    start_ = start;
    step_ends_ = 0;
    choose(slot_);
  }

  // Brings the first round forward, for a start that the target cannot be in step with.
  void begin_at_once() { due_ = start_; }

  // Moves on to the next slot.
  void advance() { choose(slot_ + 1); }

  // Gives up the rounds that are over a period late, and returns how many. None is made up later.
  uint64_t skip_to(Time now);

  // A clock event fires at a fixed period, and to change that takes a call to each CPU. So for
  // --perf, a few rounds in a row are one step apart. Together they drift by a random part of a
  // slot, back towards their own, so that no cycle of a target's stays in step with them.
  // With more CPUs they are more, so that the calls in a second stay the same.
  static uint64_t rounds_in_step(size_t cpus) { return 4 * std::max<size_t>(cpus, 2); }
  Duration draw_step(Time now, uint64_t rounds);
  // Returns how many slots it gives up, if they have fallen too far behind.
  uint64_t keep_step(Time from, Duration step, uint64_t rounds);
  bool in_step() const { return slot_ < step_ends_; }
  bool has_lost_step() const { return step_ != Duration() && !in_step(); }

 private:
  uint64_t slot_at(Time time) const;
  void choose(uint64_t slot);

  double period_ns_;
  Time start_;
  std::minstd_rand random_;
  uint64_t slot_ = 0;
  Time due_;
  Duration step_{};
  uint64_t step_ends_ = 0;  // the slot
};

}  // namespace stacksnap
