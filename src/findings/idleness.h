// Tells of each sample, as it comes, whether it is idle or waits for a CPU.
#pragma once

#include <unordered_map>

#include "findings/homes.h"

namespace stacksnap {

class Idleness {
 public:
  explicit Idleness(const Stacks& stacks) : places_(stacks) {}

  // Sets `idle` and `queued`. It is for every sample that has an origin, in order: each adds to its
  // thread's past.
  void judge(Sample& sample);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { places_.forget_stacks(); }

 private:
  struct Latest {
    uint64_t round = 0;
    CpuTimes cpu;
    Duration time{};
    CpuTimes lately;     // its growth, with the older part fading
    Duration unspent{};  // of its time on a CPU: no sample stands for it yet
    PlaceId place = 0;
    PlaceId slept_at = 0;
  };

  bool is_queued(Latest& latest, const Sample& sample, const ThreadPlace& place) const;
  void forget_ended(uint64_t round);

  Places places_;
  Homes homes_{places_};
  std::unordered_map<Pid, std::unordered_map<Tid, Latest>> processes_;
  uint64_t swept_at_ = 0;
};

}  // namespace stacksnap
