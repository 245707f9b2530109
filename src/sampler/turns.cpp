#include "sampler/turns.h"

namespace stacksnap {

using namespace std::chrono_literals;

bool Turns::await_room(const Thread& thread) {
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

bool Turns::await_large_stop() {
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

void Turns::note_large_stop(const Thread& thread) {
  large_stop_of_ = thread.tid();
  // It may have fallen into a sleep that no stop ends.
  large_stop_until_ = Clock::now() + 500ms;
}

}  // namespace stacksnap
