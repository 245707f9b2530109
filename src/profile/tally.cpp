#include "profile/tally.h"

#include <algorithm>

namespace stacksnap {

// A function may be called "running" too, so every stack must have a state at the same depth.
void Tally::find_states(const Stacks& stacks) {
  constexpr size_t kMostRootFrames = 6;
  for (size_t depth = 0; depth < kMostRootFrames && !has_states_ && !entries_.empty(); ++depth) {
    const auto state_in = [&](const Entry& entry) {
      const std::vector<FrameId> frames = stacks.frames(entry.stack);
      return depth < frames.size() ? state_named(stacks.frame(frames[depth]).name) : std::nullopt;
    };
    has_states_ = std::all_of(entries_.begin(), entries_.end(), state_in);
    if (!has_states_) continue;
    for (Entry& entry : entries_) {
      if (state_in(entry) == State::Running) entry.counts.running = entry.counts.all;
    }
  }
}

void Tally::clear() {
  for (const Entry& entry : entries_) places_[entry.stack] = 0;
  entries_.clear();
}

}  // namespace stacksnap
