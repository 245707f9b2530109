// A script's stack as its author thinks of it: without the interpreter's own machinery.
#pragma once

#include "profile/stacks.h"

namespace stacksnap {

class AppView {
 public:
  explicit AppView(Stacks& stacks) : stacks_(stacks) {}

  // A stack with no script frame stays as it is.
  StackId apply(StackId stack);

  // For when the stacks have been emptied.
  void forget() { results_.clear(); }

 private:
  Stacks& stacks_;
  std::unordered_map<StackId, StackId> results_;
};

}  // namespace stacksnap
