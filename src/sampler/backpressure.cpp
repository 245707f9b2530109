#include "sampler/backpressure.h"

namespace stacksnap {

using namespace std::chrono_literals;

bool Backpressure::await_room(const Thread& thread) {
  // The stops that are under way may need this much, unless theirs is the large copy.
  constexpr size_t kReserve = 1 << 20;
  const size_t expected = capturer.extent(thread).expected();
  const size_t needed = std::min(expected + expected / 2, kLargestCopy) + kReserve;
  if (recorder.room() >= needed || is_ending()) return false;
  stops.release();
  recorder.send_for_room();
  while (recorder.room() < needed && !is_ending()) dispatcher_.wait(Clock::now() + 1ms);
  held_up_ = true;
  return true;
}

bool Backpressure::await_large_stop() {
  const auto under_way = [&] {
    const Thread* thread = roster.find(large_stop_of_);
    return thread != nullptr && tracees.life(*thread).awaited() &&
           Clock::now() < large_stop_until_ && !is_ending();
  };
  if (plan.stop_all || !under_way()) return false;
  stops.release();
  while (under_way()) dispatcher_.wait(large_stop_until_);
  return true;
}

void Backpressure::note_large_stop(const Thread& thread) {
  large_stop_of_ = thread.tid();
  // It may have fallen into a sleep that no stop ends.
  large_stop_until_ = Clock::now() + 500ms;
}

std::optional<Backpressure::InLine> Backpressure::next_in_line() {
  if (line_.empty()) return std::nullopt;
  await_large_stop();
  size_t chosen = line_.size() == 1 ? 0 : line_.size();
  const Time deadline = Clock::now() + 200ms;
  for (bool first = true; chosen == line_.size(); first = false) {
    for (size_t i = 0; i < line_.size() && chosen == line_.size(); ++i) {
      dispatcher_.serve_if_due();
      const uint64_t turns = line_[i].thread->read_schedstat().value_or(Schedstat()).turns;
      const bool moved = std::exchange(line_[i].turns, turns) != turns && !first;
      if (moved || turns == 0 || Clock::now() > deadline || is_ending()) chosen = i;
    }
    if (chosen == line_.size()) dispatcher_.wait(Clock::now() + 300us);
  }
  std::swap(line_[chosen], line_.back());
  const InLine next = line_.back();
  line_.pop_back();
  return next;
}

}  // namespace stacksnap
