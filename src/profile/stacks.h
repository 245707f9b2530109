// Frames and stacks, each stored once, so that a repeated one is a single integer.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "core/frame.h"

namespace stacksnap {

// Both are dense from 0, so that they can index a vector. A stack's id is above its parent's.
using FrameId = uint32_t;
using StackId = uint32_t;
constexpr StackId kEmptyStack = 0;

inline bool in_c_library(const Frame& frame) {
  return frame.module && is_c_library(frame.module->name);
}

class Stacks {
 public:
  Stacks();

  FrameId intern(const Frame& frame);
  // The stack that has `leaf` called from `parent`.
  StackId push(StackId parent, FrameId leaf);

  // The same, if it is there already.
  std::optional<StackId> find(StackId parent, const Frame& leaf);

  // The reference outlasts later calls of intern().
  const Frame& frame(FrameId id) const { return frames_[id]; }
  StackId parent(StackId stack) const { return nodes_[stack].parent; }
  FrameId leaf(StackId stack) const { return nodes_[stack].leaf; }
  // Outermost first.
  std::vector<FrameId> frames(StackId stack) const;

  // How many stacks there are, the empty one and every prefix included.
  size_t size() const { return nodes_.size(); }
  size_t frame_count() const { return frames_.size(); }

 private:
  // Most stacks have one callee. That one is found through its parent, which has just been read,
  // and only the others need a place in the hash table, where each look costs a cache miss.
  struct Node {
    StackId parent = kEmptyStack;
    FrameId leaf = 0;
    StackId first_callee = kEmptyStack;
  };

  std::optional<FrameId> find(const Frame& frame, size_t hash) const;
  StackId append(StackId parent, FrameId leaf);
  StackId& slot_for(StackId parent, FrameId leaf);

  std::deque<Frame> frames_;
  std::unordered_multimap<size_t, FrameId> frames_by_hash_;
  std::vector<Node> nodes_;
  std::vector<StackId> slots_;  // open addressing: a power of two, and at most half full
  size_t slots_used_ = 0;
};

}  // namespace stacksnap
