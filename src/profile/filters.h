// The filters that make a profile readable.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/pattern.h"
#include "profile/sample.h"

namespace stacksnap {

// An option that is given several times matches where any of its patterns does.
struct FilterOptions {
  std::vector<Pattern> focus;
  std::vector<Pattern> ignore;
  std::vector<Pattern> skip_after;
  bool collapse_recursion = false;
};

// The state that --by state has put among the roots of a saved stack.
std::optional<State> state_root(const Stacks& stacks, StackId stack);

// A pattern is tried on a frame's bare name, and on its folded text. --focus and --ignore see the
// whole stack as it was; then --skip-after and --collapse-recursion reshape all but its roots.
class Filters {
 public:
  // A cycle of more frames than this is not looked for.
  static constexpr size_t kLongestCycle = 512;

  Filters(FilterOptions options, bool lines, Stacks& stacks);

  // What the stack becomes, or nothing if it is dropped.
  std::optional<StackId> apply(StackId stack) {
    if (idle_) return stack;
    if (stack >= results_.size()) results_.resize(stacks_.size(), kUnseen);
    if (results_[stack] == kUnseen) results_[stack] = work_out(stack);
    if (results_[stack] == kDropped) return std::nullopt;
    return results_[stack];
  }

  // For when the stacks have been emptied.
  void forget();

 private:
  static constexpr StackId kUnseen = ~StackId{0};
  static constexpr StackId kDropped = kUnseen - 1;

  struct Traits {
    bool focus = false;
    bool ignore = false;
    bool skip_after = false;
    uint32_t function = 0;  // equal for frames in the same function
  };

  StackId work_out(StackId stack);
  Traits traits(FrameId id);
  void collapse(std::vector<FrameId>& frames, size_t roots);

  FilterOptions options_;
  bool lines_;
  bool idle_;
  Stacks& stacks_;
  std::vector<StackId> results_;  // by stack
  std::vector<Traits> traits_;    // by frame
  std::unordered_map<std::string, uint32_t> functions_;
};

}  // namespace stacksnap
