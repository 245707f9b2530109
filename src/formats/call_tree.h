// The samples as one tree of calls, in which frames with the same text are one.
#pragma once

#include <algorithm>
#include <vector>

#include "profile/frame_text.h"
#include "profile/tally.h"

namespace stacksnap {

struct CallNode {
  NameId name = 0;     // the root has none
  uint32_t depth = 0;  // the root's is 0
  Counts counts;       // its own and its callees'
  Counts base;         // the same, in the profile that is compared with

  uint64_t weight() const { return std::max(counts.all, base.all); }
};

struct CallTree {
  // The root, then each node before its callees. Those that mostly run come before those that
  // mostly wait, the idle last, and within each they are in the order of their names.
  std::vector<CallNode> nodes;
  // Nodes of fewer samples than this were left out.
  uint64_t least = 1;
};

// A node with at least one in so many of the samples stays, even beyond `most_nodes`.
constexpr uint64_t kFinestShare = 5000;

CallTree build_call_tree(const Stacks& stacks, const Tally& tally, const FrameNames& names,
                         size_t most_nodes);

enum class View { All, Active, Running };

inline uint64_t count_in(View view, const Counts& counts) {
  return view == View::All ? counts.all : view == View::Active ? counts.active() : counts.running;
}

// In samples. What only the base has is as wide as its share there, and widens its callers.
struct Box {
  double left = 0;
  double width = 0;
};

// The boxes of a flame graph, one for each node.
std::vector<Box> lay_out(const CallTree& tree, View view);

}  // namespace stacksnap
