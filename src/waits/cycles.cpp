#include "waits/cycles.h"

#include <algorithm>
#include <set>

namespace stacksnap {
namespace {

// Appends the threads that `start` leads to and that are not yet `seen`, each after those that it
// leads to. With a stack of its own, as a chain may be as long as there are threads.
void walk(const WaitGraph& graph, Tid start, std::set<Tid>& seen, std::vector<Tid>& order) {
  std::vector<std::pair<Tid, size_t>> path;
  if (seen.insert(start).second) path.emplace_back(start, 0);
  while (!path.empty()) {
    const Tid tid = path.back().first;
    const size_t edge = path.back().second++;
    const auto edges = graph.find(tid);
    if (edges == graph.end() || edge == edges->second.size()) {
      order.push_back(tid);
      path.pop_back();
    } else if (seen.insert(edges->second[edge]).second) {
      path.emplace_back(edges->second[edge], 0);
    }
  }
}

}  // namespace

// Kosaraju's strongly connected components, of which we keep those that have no way out.
std::vector<std::vector<Tid>> find_deadlocks(const WaitGraph& graph) {
  WaitGraph reversed;
  std::set<Tid> seen;
  std::vector<Tid> order;
  for (const auto& [waiter, holders] : graph) {
    for (const Tid holder : holders) reversed[holder].push_back(waiter);
    walk(graph, waiter, seen, order);
  }

  std::vector<std::vector<Tid>> deadlocks;
  seen.clear();
  for (auto start = order.rbegin(); start != order.rend(); ++start) {
    std::vector<Tid> group;
    walk(reversed, *start, seen, group);
    std::sort(group.begin(), group.end());
    const auto inside = [&](Tid tid) {
      return std::binary_search(group.begin(), group.end(), tid);
    };
    const auto trapped = [&](Tid tid) {
      const auto edges = graph.find(tid);
      return edges != graph.end() && !edges->second.empty() &&
             std::all_of(edges->second.begin(), edges->second.end(), inside);
    };
    if (!group.empty() && std::all_of(group.begin(), group.end(), trapped)) {
      deadlocks.push_back(std::move(group));
    }
  }
  return deadlocks;
}

}  // namespace stacksnap
