// Tells of each sample, as it comes, whether it is idle, by the same rules as the report.
#pragma once

#include <unordered_map>

#include "findings/homes.h"

namespace stacksnap {

class Idleness {
 public:
  explicit Idleness(const Stacks& stacks) : places_(stacks) {}

  // For every sample that has an origin, in order: each adds to its thread's past.
  bool is_idle(const Sample& sample);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { places_.forget_stacks(); }

 private:
  struct Latest {
    uint64_t round = 0;
    Duration ran{};
    PlaceId place = 0;
  };

  void forget_ended(uint64_t round);

  Places places_;
  Homes homes_{places_};
  std::unordered_map<Pid, std::unordered_map<Tid, Latest>> processes_;
  uint64_t swept_at_ = 0;
};

}  // namespace stacksnap
