// Comparisons and their layout, on profiles drawn at random.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "findings/differences.h"
#include "formats/call_tree.h"

using namespace stacksnap;

namespace {

StackId stack_of(Stacks& stacks, std::initializer_list<std::string> names) {
  StackId stack = kEmptyStack;
  for (const std::string& name : names) stack = stacks.push(stack, stacks.intern({name}));
  return stack;
}

// 3,000 samples against 9,000, of 200 functions. Only the first is more likely, by `extra`.
Differences drawn(std::mt19937& random, double extra) {
  Stacks stacks;
  Comparison comparison(stacks, false);
  for (const bool in_base : {true, false}) {
    std::vector<uint64_t> counts(200);
    for (int i = 0; i < (in_base ? 9000 : 3000); ++i) {
      const bool added = !in_base && random() % 1000 < extra * 1000;
      ++counts[added ? 0 : random() % (1 + random() % counts.size())];
    }
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      comparison.add({.stack = stack_of(stacks, {"main", "f" + std::to_string(i)}),
                      .count = counts[i],
                      .in_base = in_base});
    }
  }
  return find_differences(comparison.align(Detail::Functions), true);
}

}  // namespace

TEST_CASE("differences: chance is seldom taken for a change, and a change is found") {
  std::mt19937 random(1);
  int false_alarms = 0;
  for (int i = 0; i < 50; ++i) {
    const Differences same = drawn(random, 0);
    false_alarms += same.functions[0].is_real || !same.changed_paths.empty() ? 1 : 0;
    const Differences changed = drawn(random, 0.04);
    REQUIRE(changed.functions[0].name == "f0");
    REQUIRE(changed.functions[0].is_real);
    REQUIRE(std::ranges::any_of(changed.changed_paths, [&](const PathChange& path) {
      return changed.paths.innermost(path.path).name == "f0";
    }));
  }
  CHECK(false_alarms <= 2);
}

TEST_CASE("comparison: matching loses no sample, and boxes lie side by side within their callers") {
  std::mt19937 random(2);
  const auto name = [&] { return (random() % 2 ? "m+0x" : "f") + std::to_string(random() % 4); };
  for (int i = 0; i < 300; ++i) {
    Stacks stacks;
    Comparison comparison(stacks, false);
    Counts totals[2];
    for (int j = 0; j < 16; ++j) {
      const SampleOrigin origin{.state = random() % 2 ? State::Running : State::Sleeping};
      const StackId stack = stack_of(stacks, {name(), name(), name()});
      const Sample sample{.stack = random() % 3 ? stack : stacks.parent(stack),
                          .count = 1 + random() % 9,
                          .origin = &origin,
                          .idle = random() % 2 == 0,
                          .in_base = j % 2 == 1};
      comparison.add(sample);
      totals[j % 2] += counts_of(sample);
    }
    const ProfilePair pair = comparison.align(Detail::Frames);
    const CallTree tree =
        build_call_tree(pair.stacks, pair.tally, number_frames(pair.stacks, false), 1000);
    for (const View view : {View::All, View::Active, View::Running}) {
      REQUIRE(count_in(view, tree.nodes[0].counts) == count_in(view, totals[0]));
      REQUIRE(count_in(view, tree.nodes[0].base) == count_in(view, totals[1]));
      const std::vector<Box> boxes = lay_out(tree, view);
      std::vector<Box> free = {boxes[0]};  // by depth: what is left of the caller
      for (size_t at = 1; at < boxes.size(); ++at) {
        free.resize(tree.nodes[at].depth);
        const double end = free.back().left + free.back().width;
        const double own_end = boxes[at].left + boxes[at].width;
        REQUIRE(boxes[at].left >= free.back().left - 1e-6);
        REQUIRE(own_end <= end + 1e-6);
        free.back() = {own_end, end - own_end};
        free.push_back(boxes[at]);
      }
    }
  }
}
