// The spread of many durations, in constant memory.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/ids.h"

namespace stacksnap {

// Each power of two is cut into 32 buckets, so a quantile is at most about 3% too high.
class Histogram {
 public:
  void add(Duration time) {
    const auto ns = static_cast<uint64_t>(std::max<int64_t>(time.count(), 0));
    const int shift = std::max(static_cast<int>(std::bit_width(ns)) - kBits - 1, 0);
    ++buckets_[(static_cast<size_t>(shift) << kBits) + (ns >> shift)];
    ++count_;
    max_ = std::max(max_, time);
  }

  uint64_t count() const { return count_; }
  Duration max() const { return max_; }

  // The least duration that `share` of them do not exceed.
  Duration quantile(double share) const {
    const auto wanted = static_cast<uint64_t>(std::ceil(share * static_cast<double>(count_)));
    size_t bucket = 0;
    for (uint64_t seen = buckets_[0]; seen < wanted;) seen += buckets_[++bucket];
    const size_t shift = std::max<size_t>(bucket >> kBits, 1) - 1;
    const uint64_t last = ((bucket - (shift << kBits) + 1) << shift) - 1;
    return std::min(max_, Duration(static_cast<int64_t>(last)));
  }

 private:
  static constexpr int kBits = 5;

  std::array<uint64_t, 64 << kBits> buckets_{};
  uint64_t count_ = 0;
  Duration max_{};
};

}  // namespace stacksnap
