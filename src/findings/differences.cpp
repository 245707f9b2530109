#include "findings/differences.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "profile/frame_text.h"

namespace stacksnap {
namespace {

using StackChanges = std::vector<std::pair<StackId, Change>>;

std::vector<FunctionChange> count_functions(const Stacks& stacks, const StackChanges& changes) {
  std::vector<FunctionChange> functions(stacks.frame_count());
  std::vector<StackId> counted_for(functions.size(), kEmptyStack);
  for (const auto& [stack, change] : changes) {
    if (stack != kEmptyStack) functions[stacks.leaf(stack)].self += change;
    for (StackId at = stack; at != kEmptyStack; at = stacks.parent(at)) {
      const FrameId id = stacks.leaf(at);
      if (std::exchange(counted_for[id], stack) != stack) functions[id].total += change;
    }
  }
  for (FrameId id = 0; id < functions.size(); ++id) {
    functions[id].name = frame_text(stacks.frame(id), false);
  }
  std::erase_if(functions, [](const FunctionChange& function) {
    return function.total.before == 0 && function.total.after == 0;
  });
  return functions;
}

// From the leaves up, a path whose change is real takes it, and any other hands its samples to
// its caller. So many small changes in one part of a program add up to one.
void claim_paths(const Stacks& stacks, const StackChanges& changes, Differences& found) {
  std::vector<PathChange> nodes(1);
  for (const auto& [stack, change] : changes) {
    const PathId path = found.paths.intern(call_path(stacks, stack));
    if (path >= nodes.size()) nodes.resize(path + 1);
    nodes[path].change += change;
    nodes[path].total += change;
  }
  Yardstick yardstick = found.yardstick;
  yardstick.tests = nodes.size();
  for (PathId path = nodes.size() - 1; path != 0; --path) {
    const Change& change = nodes[path].change;
    PathChange& caller = nodes[found.paths.parent(path)];
    caller.total += nodes[path].total;
    if (yardstick.is_real(change)) {
      found.changed_paths.push_back({path, change, nodes[path].total});
    } else {
      caller.change += change;
    }
  }
  std::ranges::stable_sort(found.changed_paths, std::greater(), [&](const PathChange& path) {
    return std::abs(yardstick.points(path.change));
  });
}

}  // namespace

double Yardstick::threshold() const {
  return 9 + 2 * std::log(std::max(1.0, static_cast<double>(tests) / 10));
}

// The test of two proportions, with Yates's correction for small counts.
bool Yardstick::is_real(const Change& change) const {
  if (whole.before == 0 || whole.after == 0) return false;
  const double difference = std::abs(points(change)) / 100;
  if (!is_sampled) return difference > 1e-9;
  const auto first = static_cast<double>(whole.before);
  const auto second = static_cast<double>(whole.after);
  const double pooled =
      (static_cast<double>(change.before) + static_cast<double>(change.after)) / (first + second);
  const double grain = 1 / first + 1 / second;
  const double excess = difference - grain / 2;
  return excess > 0 && excess * excess > threshold() * pooled * (1 - pooled) * grain;
}

Differences find_differences(const ProfilePair& pair, bool is_sampled) {
  const auto mostly_idle = [](const Counts& all) {
    return all.idle > all.active() && all.active() > 0;
  };
  Differences found;
  found.active_only = mostly_idle(pair.total) && mostly_idle(pair.base_total);
  const auto change_of = [&](const Counts& base, const Counts& now) {
    return found.active_only ? Change{base.active(), now.active()} : Change{base.all, now.all};
  };
  StackChanges changes;
  for (const auto& [stack, counts, base] : pair.tally.entries()) {
    changes.emplace_back(stack, change_of(base, counts));
  }

  found.functions = count_functions(pair.stacks, changes);
  found.yardstick = {change_of(pair.base_total, pair.total), is_sampled, found.functions.size()};
  const Yardstick& yardstick = found.yardstick;
  for (FunctionChange& function : found.functions) {
    function.is_real = yardstick.is_real(function.self) || yardstick.is_real(function.total);
  }
  const auto size = [&](const FunctionChange& function) {
    return std::tuple(function.is_real, std::abs(yardstick.points(function.self)),
                      std::abs(yardstick.points(function.total)), yardstick.points(function.self));
  };
  std::ranges::sort(found.functions, [&](const FunctionChange& a, const FunctionChange& b) {
    return size(a) != size(b) ? size(a) > size(b) : a.name < b.name;
  });
  claim_paths(pair.stacks, changes, found);
  return found;
}

}  // namespace stacksnap
