#include "findings/main_paths.h"

#include <algorithm>

namespace stacksnap {
namespace {

// From the leaves up, a path that has `least` samples takes them, and any other hands them to its
// caller.
std::vector<PathShare> claim(const Paths& paths, PathCounts left, uint64_t least) {
  std::vector<PathShare> shares;
  while (!left.empty() && left.rbegin()->first != 0) {
    const auto [path, samples] = *left.rbegin();
    left.erase(path);
    const bool takes = samples >= least;
    if (takes) shares.push_back({path, samples});
    left[paths.parent(path)] += takes ? 0 : samples;
  }
  return shares;
}

// A small part of a share is not worth a line of its own. Callees come before their callers.
void absorb_small(const Paths& paths, std::vector<PathShare>& shares, uint64_t small) {
  const auto calls = [&](const PathShare& outer, const PathShare& inner) {
    return outer.path != inner.path && paths.common(outer.path, inner.path) == outer.path;
  };
  for (auto share = shares.begin(); share != shares.end();) {
    const auto caller = std::find_if(share, shares.end(),
                                     [&](const PathShare& other) { return calls(other, *share); });
    const bool absorbed =
        caller != shares.end() && share->samples < std::min(small, caller->samples);
    if (absorbed) caller->samples += share->samples;
    share = absorbed ? shares.erase(share) : share + 1;
  }
  for (PathShare& share : shares) {
    share.is_rest =
        std::ranges::any_of(shares, [&](const PathShare& other) { return calls(share, other); });
  }
}

}  // namespace

uint64_t total(const PathCounts& counts) {
  uint64_t sum = 0;
  for (const auto& [path, samples] : counts) sum += samples;
  return sum;
}

std::vector<PathShare> main_paths(const Paths& paths, const PathCounts& counts, size_t most,
                                  uint64_t least) {
  std::vector<PathShare> shares;
  for (++least;; least += least / 8 + 1) {
    shares = claim(paths, counts, least);
    absorb_small(paths, shares, total(counts) / 10);
    if (shares.size() <= most) break;
  }
  std::ranges::stable_sort(shares, std::greater(), &PathShare::samples);
  return shares;
}

PathId usual_path(const Paths& paths, const PathCounts& counts) {
  const std::vector<PathShare> shares = claim(paths, counts, total(counts) * 3 / 4 + 1);
  return shares.empty() ? 0 : shares[0].path;
}

}  // namespace stacksnap
