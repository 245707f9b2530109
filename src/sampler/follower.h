// Brings in the threads and children that followed processes make while we are not attached. The
// kernel's records tell of every birth. Where we may not have those, each new id is looked up in
// /proc, which shows only those that are still there.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "os/new_ids.h"
#include "os/perf_events.h"
#include "sampler/dispatcher.h"
#include "sampler/sources.h"

namespace stacksnap {

class Follower final : public BirthSource, Sampling {
 public:
  explicit Follower(const Sampling& parts);

  // It counts those that have ended already.
  void admit_births() override;
  // A birth can take two scans to settle.
  void catch_up(Time /*until*/) override {
    admit_births();
    admit_births();
  }
  bool tells_of_threads() const override { return events_ || new_ids_.has_threads(); }

 private:
  // A process whose children are ours. It is kept a little beyond its end, for its last ones.
  struct Parent {
    uint64_t alive_in = 0;  // the scan
    Stat stat;              // read only where there are no records
  };

  void renew_parents();
  void admit(Tid id, Pid parent, const std::optional<Stat>& stat);
  bool take_records();
  bool look_up(Tid id, bool takes_orphans);
  bool may_be_orphan(const Stat& stat) const;
  void notice_reaping();
  void look_again();

  NewIds new_ids_;
  std::optional<PerfEvents> events_;
  std::unordered_map<Pid, Parent> parents_;
  std::vector<Tid> unsettled_;
  uint64_t scan_ = 0;
  // The last scan that showed one of ours to have made or lost a thread or a child.
  std::optional<uint64_t> changed_in_;
};

}  // namespace stacksnap
