#include "formats/call_tree.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

namespace stacksnap {
namespace {

// The tree of `stacks`, walked from callers to callees, with the samples in and below each stack.
struct Branch {
  Counts counts;
  Counts base;
  StackId first_callee = kEmptyStack;
  StackId next_sibling = kEmptyStack;
};

std::vector<Branch> branches_of(const Stacks& stacks, const Tally& tally) {
  std::vector<Branch> branches(stacks.size());
  for (const auto& [stack, counts, base] : tally.entries()) branches[stack] = {counts, base};
  for (StackId stack = stacks.size() - 1; stack != kEmptyStack; --stack) {
    if (branches[stack].counts.all == 0 && branches[stack].base.all == 0) continue;
    Branch& caller = branches[stacks.parent(stack)];
    caller.counts += branches[stack].counts;
    caller.base += branches[stack].base;
    branches[stack].next_sibling = std::exchange(caller.first_callee, stack);
  }
  return branches;
}

// A node that is yet to be visited. Its stacks are those of the pool from `first` to `last`.
struct Pending {
  CallNode node;
  size_t first = 0;
  size_t last = 0;
};

// With a list of its own and not by recursion, for stacks have any depth.
class TreeWalk {
 public:
  TreeWalk(const Stacks& stacks, const Tally& tally, const FrameNames& names)
      : stacks_(stacks), names_(names), branches_(branches_of(stacks, tally)) {
    pool_.emplace_back(0, kEmptyStack);
    const Branch& root = branches_[kEmptyStack];
    pending_.push_back({{.counts = root.counts, .base = root.base}, 0, 1});
  }

  // Visits no further node of fewer samples than `least`.
  std::optional<CallNode> next(uint64_t least) {
    while (!pending_.empty()) {
      const Pending visited = pending_.back();
      pending_.pop_back();
      if (visited.node.depth > 0 && visited.node.weight() < least) continue;
      queue_callees(visited);
      return visited.node;
    }
    return std::nullopt;
  }

 private:
  void queue_callees(const Pending& caller) {
    const size_t first = pool_.size();
    for (size_t i = caller.first; i < caller.last; ++i) {
      for (StackId callee = branches_[pool_[i].second].first_callee; callee != kEmptyStack;
           callee = branches_[callee].next_sibling) {
        pool_.emplace_back(names_.of_frame[stacks_.leaf(callee)], callee);
      }
    }
    std::sort(pool_.begin() + first, pool_.end());

    const size_t queued = pending_.size();
    for (size_t i = first; i < pool_.size(); ++i) {
      const auto [name, stack] = pool_[i];
      if (i == first || name != pool_[i - 1].first) {
        pending_.push_back({{name, caller.node.depth + 1}, i});
      }
      pending_.back().node.counts += branches_[stack].counts;
      pending_.back().node.base += branches_[stack].base;
      pending_.back().last = i + 1;
    }

    const std::span callees = std::span(pending_).subspan(queued);
    const auto order = [](const Pending& callee) {
      const Counts& counts = callee.node.counts;
      return std::tuple(counts.running < counts.waiting(), counts.active() < counts.idle,
                        callee.node.name);
    };
    std::ranges::sort(callees, {}, order);
    std::ranges::reverse(callees);
  }

  const Stacks& stacks_;
  const FrameNames& names_;
  std::vector<Branch> branches_;
  std::vector<std::pair<NameId, StackId>> pool_;
  std::vector<Pending> pending_;
};

}  // namespace

CallTree build_call_tree(const Stacks& stacks, const Tally& tally, const FrameNames& names,
                         size_t most_nodes) {
  CallTree tree;
  TreeWalk walk(stacks, tally, names);
  while (const std::optional<CallNode> node = walk.next(tree.least)) {
    tree.nodes.push_back(*node);
    // No callee is wider than its caller, so what remains is still a tree. What is wide enough to
    // be seen always remains.
    const uint64_t visible = tree.nodes[0].weight() / kFinestShare;
    while (tree.nodes.size() > most_nodes && tree.least <= visible / 2) {
      tree.least *= 2;
      std::erase_if(tree.nodes, [&](const CallNode& kept) { return kept.weight() < tree.least; });
    }
  }
  return tree;
}

}  // namespace stacksnap
