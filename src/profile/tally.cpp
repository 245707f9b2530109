#include "profile/tally.h"

#include <algorithm>

namespace stacksnap {
namespace {

constexpr size_t kMostRootFrames = 6;

bool is_state_name(std::string_view name) {
  return std::ranges::any_of(std::initializer_list<State>{State::Running, State::Sleeping,
                                                          State::Uninterruptible, State::Stopped},
                             [&](State state) { return name == state_name(state); });
}

}  // namespace

// A function may be called "running" too, so every stack must have a state at the same depth.
void Tally::find_states(const Stacks& stacks) {
  for (size_t depth = 0; depth < kMostRootFrames && !has_states_ && !entries_.empty(); ++depth) {
    const auto name_in = [&](const Entry& entry) {
      const std::vector<FrameId> frames = stacks.frames(entry.stack);
      return depth < frames.size() ? std::string_view(stacks.frame(frames[depth]).name) : "";
    };
    has_states_ = std::all_of(entries_.begin(), entries_.end(),
                              [&](const Entry& entry) { return is_state_name(name_in(entry)); });
    if (!has_states_) continue;
    for (Entry& entry : entries_) {
      if (name_in(entry) == state_name(State::Running)) entry.counts.running = entry.counts.all;
    }
  }
}

void Tally::clear() {
  for (const Entry& entry : entries_) places_[entry.stack] = 0;
  entries_.clear();
}

}  // namespace stacksnap
