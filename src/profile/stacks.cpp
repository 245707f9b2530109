#include "profile/stacks.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "core/runtime.h"

namespace stacksnap {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

size_t hash_of(const Frame& frame) {
  const auto address = static_cast<uint64_t>(frame.address.value_or(FileAddress{}));
  const std::hash<std::string> text;
  return text(frame.name) + (address + frame.line + text(frame.file)) * kGoldenRatio;
}

}  // namespace

Stacks::Stacks() : nodes_(1), slots_(64) {}

std::optional<FrameId> Stacks::find(const Frame& frame, size_t hash) const {
  for (auto [at, end] = frames_by_hash_.equal_range(hash); at != end; ++at) {
    if (frames_[at->second] == frame) return at->second;
  }
  return std::nullopt;
}

std::optional<StackId> Stacks::find(StackId parent, const Frame& leaf) {
  const std::optional<FrameId> id = find(leaf, hash_of(leaf));
  const StackId first = nodes_[parent].first_callee;
  if (!id || first == kEmptyStack) return std::nullopt;
  const StackId found = nodes_[first].leaf == id ? first : slot_for(parent, *id);
  return found != kEmptyStack ? std::optional(found) : std::nullopt;
}

FrameId Stacks::intern(const Frame& frame) {
  const size_t hash = hash_of(frame);
  if (const std::optional<FrameId> known = find(frame, hash)) return *known;
  frames_.emplace_back(frame).traits = traits_of(frame);
  return frames_by_hash_.emplace(hash, frames_.size() - 1)->second;
}

StackId Stacks::push(StackId parent, FrameId leaf) {
  const StackId first = nodes_[parent].first_callee;
  if (first == kEmptyStack) {
    const StackId added = append(parent, leaf);
    nodes_[parent].first_callee = added;
    return added;
  }
  if (nodes_[first].leaf == leaf) return first;

  if (slots_used_ * 2 >= slots_.size()) {
    for (StackId stack : std::exchange(slots_, std::vector<StackId>(slots_.size() * 2))) {
      if (stack != kEmptyStack) slot_for(nodes_[stack].parent, nodes_[stack].leaf) = stack;
    }
  }
  StackId& slot = slot_for(parent, leaf);
  if (slot == kEmptyStack) {
    slot = append(parent, leaf);
    ++slots_used_;
  }
  return slot;
}

std::vector<FrameId> Stacks::frames(StackId stack) const {
  std::vector<FrameId> found;
  found.reserve(32);
  for (; stack != kEmptyStack; stack = parent(stack)) found.push_back(leaf(stack));
  std::reverse(found.begin(), found.end());
  return found;
}

StackId Stacks::append(StackId parent, FrameId leaf) {
  if (nodes_.size() == std::numeric_limits<StackId>::max()) {
    throw Error("the profile has too many distinct stacks; split it into several");
  }
  nodes_.push_back({parent, leaf});
  return nodes_.size() - 1;
}

StackId& Stacks::slot_for(StackId parent, FrameId leaf) {
  uint64_t hash = (uint64_t{parent} << 32 | leaf) * kGoldenRatio;
  hash = (hash ^ hash >> 32) * kGoldenRatio >> 32;
  for (;; ++hash) {
    StackId& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == kEmptyStack || (nodes_[slot].parent == parent && nodes_[slot].leaf == leaf)) {
      return slot;
    }
  }
}

}  // namespace stacksnap
