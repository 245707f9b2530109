#include "profile/filters.h"

#include <algorithm>

#include "profile/frame_text.h"

namespace stacksnap {
namespace {

// The length of the shortest run that `items` ends in twice over, or 0.
size_t repeated_ending(const std::vector<uint32_t>& items) {
  const size_t longest = std::min(items.size() / 2, Filters::kLongestCycle);
  for (size_t length = 1; length <= longest; ++length) {
    const auto last = items.rbegin();
    if (std::equal(last, last + length, last + length)) return length;
  }
  return 0;
}

}  // namespace

std::optional<State> state_root(const Stacks& stacks, StackId stack) {
  constexpr size_t kMostRoots = 7;
  const std::vector<FrameId> frames = stacks.frames(stack);
  for (size_t i = 0; i < std::min(frames.size(), kMostRoots); ++i) {
    if (const auto state = state_named(stacks.frame(frames[i]).name)) return state;
  }
  return std::nullopt;
}

Filters::Filters(FilterOptions options, bool lines, Stacks& stacks)
    : options_(std::move(options)),
      lines_(lines),
      idle_(options_.focus.empty() && options_.ignore.empty() && options_.skip_after.empty() &&
            !options_.collapse_recursion),
      stacks_(stacks) {}

void Filters::forget() {
  results_.clear();
  traits_.clear();
  functions_.clear();
}

StackId Filters::work_out(StackId stack) {
  std::vector<FrameId> frames = stacks_.frames(stack);
  const auto first_with = [&](bool Traits::*trait, auto from) {
    return std::find_if(from, frames.end(), [&](FrameId id) { return traits(id).*trait; });
  };
  if (first_with(&Traits::ignore, frames.begin()) != frames.end()) return kDropped;
  if (!options_.focus.empty() && first_with(&Traits::focus, frames.begin()) == frames.end()) {
    return kDropped;
  }

  const size_t depth = frames.size();
  size_t roots = 0;
  while (roots < depth && stacks_.frame(frames[roots]).kind == FrameKind::Root) ++roots;
  const auto match = first_with(&Traits::skip_after, frames.begin() + roots);
  if (match != frames.end()) frames.erase(frames.begin() + roots, match);
  if (options_.collapse_recursion) collapse(frames, roots);
  if (frames.size() == depth) return stack;

  StackId result = kEmptyStack;
  for (FrameId id : frames) result = stacks_.push(result, id);
  return result;
}

Filters::Traits Filters::traits(FrameId id) {
  while (traits_.size() <= id) {
    const Frame& frame = stacks_.frame(traits_.size());
    const std::string text = frame_text(frame, lines_);
    const auto matches = [&](const std::vector<Pattern>& patterns) {
      return std::any_of(patterns.begin(), patterns.end(), [&](const Pattern& pattern) {
        return pattern.matches(frame.name) || (text != frame.name && pattern.matches(text));
      });
    };
    // The kernel's read is not called by itself when libc's calls it.
    const std::string key = frame.kind == FrameKind::Kernel ? frame.name + '\n'
                            : is_labelled_with_file(frame)  ? frame_label(frame, false)
                                                            : frame.name;
    traits_.push_back({matches(options_.focus), matches(options_.ignore),
                       matches(options_.skip_after),
                       functions_.try_emplace(key, functions_.size()).first->second});
  }
  return traits_[id];
}

// Only a run that is repeated at once is folded: a;b;a;b;a;c becomes a;b;a;c. So no function
// leaves a stack, and every call that is shown was made. Of two turns the inner one stays, for it
// has the line that is being executed.
void Filters::collapse(std::vector<FrameId>& frames, size_t roots) {
  std::vector<FrameId> kept(frames.begin(), frames.begin() + roots);
  std::vector<uint32_t> functions;
  for (size_t i = roots; i < frames.size(); ++i) {
    kept.push_back(frames[i]);
    functions.push_back(traits(frames[i]).function);
    const size_t length = repeated_ending(functions);
    if (length == 0) continue;

    const auto inner = kept.end() - length;
    const auto outer = inner - length;
    // A function that was inlined into itself was not inlined into its caller.
    if (stacks_.frame(*inner).kind != stacks_.frame(*outer).kind) {
      Frame entered = stacks_.frame(*inner);
      entered.kind = stacks_.frame(*outer).kind;
      *inner = stacks_.intern(entered);
    }
    kept.erase(outer, inner);
    functions.resize(functions.size() - length);
  }
  frames = std::move(kept);
}

}  // namespace stacksnap
