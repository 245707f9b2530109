// Frames and stacks, each stored once, so that a repeated one is a single integer.
#pragma once

#include <vector>

#include "core/frame.h"

namespace stacksnap {

// Both are dense from 0, so that they can index a vector.
using FrameId = uint32_t;
using StackId = uint32_t;
constexpr StackId kEmptyStack = 0;

class Stacks {
 public:
  Stacks();

  FrameId intern(const Frame& frame);
  // The stack that has `leaf` called from `parent`.
  StackId push(StackId parent, FrameId leaf);

  const Frame& frame(FrameId id) const;
  StackId parent(StackId stack) const;
  FrameId leaf(StackId stack) const;
  // Outermost first.
  std::vector<FrameId> frames(StackId stack) const;

  // How many stacks there are, the empty one and every prefix included.
  size_t size() const;
};

}  // namespace stacksnap
