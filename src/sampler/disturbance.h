// What one round takes from running threads, and those of them that wait for our CPU.
#pragma once

#include <algorithm>

#include "sampler/dispatcher.h"

namespace stacksnap {

class Disturbance {
 public:
  explicit Disturbance(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  void begin_round() {
    total_ = {};
    shared_a_cpu_ = false;
  }
  void add(Duration time) { total_ += time; }
  Duration total() const { return total_; }
  bool shared_a_cpu() const { return shared_a_cpu_; }

  // For a thread on our own CPU that has been asked to stop.
  void displace(Thread& thread) { displaced_.push_back(&thread); }
  size_t displaced() const { return displaced_.size(); }

  // They cannot stop until we leave the CPU, so polling would only keep them waiting.
  void await_displaced(Duration most = Duration::max()) {
    // How long one is given to stop before the round goes on without it.
    constexpr Duration kLocalStop = std::chrono::microseconds(200);
    if (displaced_.empty()) return;
    shared_a_cpu_ = true;
    const Time started = Clock::now();
    const Duration enough = kLocalStop * (displaced_.size() + 1) / 2;
    dispatcher_.wait_for(displaced_, started + std::min(enough, most));
    add(std::min(Clock::now() - started, kLocalStop));
    displaced_.clear();
  }

 private:
  Dispatcher& dispatcher_;
  Duration total_{};
  bool shared_a_cpu_ = false;
  std::vector<Thread*> displaced_;
};

}  // namespace stacksnap
