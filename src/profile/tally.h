// Samples counted by stack.
#pragma once

#include <vector>

#include "profile/sample.h"

namespace stacksnap {

struct Counts {
  uint64_t all = 0;
  uint64_t running = 0;
  uint64_t idle = 0;

  uint64_t active() const { return all - idle; }
  uint64_t waiting() const { return all - running; }
  Counts& operator+=(const Counts& more) {
    all += more.all;
    running += more.running;
    idle += more.idle;
    return *this;
  }
};

inline Counts counts_of(const Sample& sample) {
  const bool running = sample.origin != nullptr && sample.origin->state == State::Running;
  return {sample.count, running && !sample.queued ? sample.count : 0,
          sample.idle && !running ? sample.count : 0};
}

inline double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

class Tally {
 public:
  struct Entry {
    StackId stack = kEmptyStack;
    Counts counts;
    Counts base;  // only where two profiles have been put side by side
  };

  void add(const Sample& sample) {
    entry(sample.stack).counts += counts_of(sample);
    // Folded text, which has none, comes last.
    has_states_ = sample.origin != nullptr;
  }

  Entry& entry(StackId stack) {
    if (stack >= places_.size()) places_.resize(stack + size_t{1024});
    uint32_t& place = places_[stack];
    if (place == 0) {
      entries_.push_back({stack});
      place = entries_.size();
    }
    return entries_[place - 1];
  }

  // In the order in which they were first seen.
  const std::vector<Entry>& entries() const { return entries_; }

  // Whether running time is told apart from waiting time. In folded text it is not, unless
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
