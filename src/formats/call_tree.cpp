#include "formats/call_tree.h"

#include <algorithm>
#include <tuple>

namespace stacksnap {

// No recursion, for stacks have any depth. A stack's id is above its parent's, so a loop from the
// last id down sees callees before their callers.
CallTree build_call_tree(const Stacks& stacks, const Tally& tally, const FrameNames& names,
                         size_t most_nodes) {
  Stacks merged;  // of names, in place of frames
  std::vector<StackId> merged_as(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    merged_as[id] = merged.push(merged_as[stacks.parent(id)], names.of_frame[stacks.leaf(id)]);
  }
  std::vector<CallNode> nodes(merged.size());
  for (const auto& [stack, counts, base] : tally.entries()) {
    nodes[merged_as[stack]].counts += counts;
    nodes[merged_as[stack]].base += base;
  }
  std::vector<StackId> kept;
  for (StackId id = merged.size() - 1; id != kEmptyStack; --id) {
    nodes[id].name = merged.leaf(id);
    nodes[merged.parent(id)].counts += nodes[id].counts;
    nodes[merged.parent(id)].base += nodes[id].base;
    if (nodes[id].weight() > 0) kept.push_back(id);
  }

  // No callee is wider than its caller, so what remains is still a tree.
  CallTree tree;
  while (kept.size() >= most_nodes && tree.least <= nodes[0].weight() / kFinestShare / 2) {
    tree.least *= 2;
    std::erase_if(kept, [&](StackId id) { return nodes[id].weight() < tree.least; });
  }

  // Each caller's callees together, and the one that is shown last first.
  std::ranges::sort(kept, std::greater(), [&](StackId id) {
    const Counts& counts = nodes[id].counts;
    return std::tuple(merged.parent(id), counts.running < counts.waiting(),
                      counts.active() < counts.idle, nodes[id].name);
  });
  for (std::vector<StackId> due{kEmptyStack}; !due.empty();) {
    const StackId caller = due.back();
    due.pop_back();
    tree.nodes.push_back(nodes[caller]);
    auto callee =
        std::ranges::partition_point(kept, [&](StackId id) { return merged.parent(id) > caller; });
    for (; callee != kept.end() && merged.parent(*callee) == caller; ++callee) {
      nodes[*callee].depth = nodes[caller].depth + 1;
      due.push_back(*callee);
    }
  }
  return tree;
}

}  // namespace stacksnap
