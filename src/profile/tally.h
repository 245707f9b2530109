// Samples counted by stack.
#pragma once

#include <vector>

#include "profile/sample.h"

namespace stacksnap {

struct Counts {
  uint64_t all = 0;
  uint64_t running = 0;

  uint64_t waiting() const { return all - running; }
  Counts& operator+=(const Counts& more) {
    all += more.all;
    running += more.running;
    return *this;
  }
};

class Tally {
 public:
  struct Entry {
    StackId stack = kEmptyStack;
    Counts counts;
  };

  void add(const Sample& sample) {
    if (sample.stack >= places_.size()) places_.resize(sample.stack + size_t{1024});
    uint32_t& place = places_[sample.stack];
    if (place == 0) {
      entries_.push_back({sample.stack});
      place = entries_.size();
    }
    const bool running = sample.origin != nullptr && sample.origin->state == State::Running;
    entries_[place - 1].counts += {sample.count, running ? sample.count : 0};
    has_states_ |= sample.origin != nullptr;
  }

  // In the order in which they were first seen.
  const std::vector<Entry>& entries() const { return entries_; }

  // Whether running time is told apart from waiting time. In a saved profile it is not, unless
  // find_states() sees that it was made with --by state.
  bool has_states() const { return has_states_; }
  void find_states(const Stacks& stacks);

  // Afterwards, it holds no StackId.
  void clear();

 private:
  std::vector<Entry> entries_;
  std::vector<uint32_t> places_;  // by stack: in entries_, from 1
  bool has_states_ = false;
};

}  // namespace stacksnap
