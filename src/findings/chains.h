// Who waits for whom, at one moment.
#pragma once

#include <map>

#include "findings/judgement.h"

namespace stacksnap {

struct Party : Outsider {
  Judgement judgement;
  bool sampled = false;
};

// Whether its wait is one that a chain follows.
bool leads_on(const Party& party);

// Each waits for the next. The last may wait for one that could not be read.
using Chain = std::vector<const Party*>;

class Parties {
 public:
  // With the threads that its wait leads to. A thread's later sample replaces its earlier one.
  void add(const SampleOrigin& origin, const Judgement& judgement);

  // Each in the order of its cycle.
  std::vector<Chain> deadlocks() const;

  // The most telling first. A wait for a lock begins one only `with_locks`.
  std::vector<Chain> chains(bool with_locks) const;

 private:
  std::vector<const Party*> awaited_by(const Party& party) const;
  Chain chain_from(const Party& head) const;

  std::map<Tid, Party> threads_;
  std::multimap<Pid, const Party*> by_process_;
  std::shared_ptr<const std::vector<Outsider>> last_beyond_;
};

}  // namespace stacksnap
