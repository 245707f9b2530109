// A stack as the program's author thinks of it: without the runtime's own machinery.
#pragma once

#include <span>

#include "profile/stacks.h"

namespace stacksnap {

// Whether a thread or a task with these frames works only for its runtime.
bool is_runtimes_own(const Stacks& stacks, std::span<const FrameId> frames);

class AppView {
 public:
  explicit AppView(Stacks& stacks) : stacks_(stacks) {}

  // A stack stays as it is unless it has a script's frame, or is a task's.
  StackId apply(StackId stack);

  // For when the stacks have been emptied.
  void forget() { results_.clear(); }

 private:
  Stacks& stacks_;
  std::unordered_map<StackId, StackId> results_;
};

}  // namespace stacksnap
