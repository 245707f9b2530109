// Where the boxes of a flame graph lie. The page's script lays them out by the same rules.
#include "formats/call_tree.h"

namespace stacksnap {

std::vector<Box> lay_out(const CallTree& tree, View view) {
  const std::vector<CallNode>& nodes = tree.nodes;
  const auto in_view = [&](const Counts& counts) {
    return static_cast<double>(count_in(view, counts));
  };
  const double total = in_view(nodes[0].counts);
  const double base_total = in_view(nodes[0].base);
  const double scale = total > 0 && base_total > 0 ? total / base_total : 1;

  std::vector<size_t> parents(nodes.size());
  std::vector<size_t> open = {0};  // by depth
  for (size_t i = 1; i < nodes.size(); ++i) {
    open.resize(nodes[i].depth);
    parents[i] = open.back();
    open.push_back(i);
  }

  // A caller's own running time comes first, so that waiting lies under waiting.
  std::vector<Box> boxes(nodes.size());
  std::vector<double> vanished(nodes.size());
  std::vector<double> next(nodes.size());  // from a node's left edge to its next callee
  for (size_t i = nodes.size(); i-- > 0;) {
    const double count = in_view(nodes[i].counts);
    const auto running = static_cast<double>(nodes[i].counts.running);
    if (count == 0) vanished[i] = in_view(nodes[i].base) * scale;
    boxes[i].width = count + vanished[i];
    next[i] += running;
    if (i == 0) break;
    vanished[parents[i]] += vanished[i];
    next[parents[i]] -= running;
  }
  for (size_t i = 1; i < nodes.size(); ++i) {
    boxes[i].left = boxes[parents[i]].left + next[parents[i]];
    next[parents[i]] += boxes[i].width;
  }
  return boxes;
}

}  // namespace stacksnap
