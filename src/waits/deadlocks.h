// Finds the cycles among a round's waits, and takes the second look that alone can prove a
// deadlock.
#pragma once

#include <map>
#include <span>

#include "waits/wait_reader.h"

namespace stacksnap {

// From each waiting thread to those that could end its wait, any one of them being enough.
using WaitGraph = std::map<Tid, std::vector<Tid>>;

// The groups of threads that wait for each other and for nobody else. Threads that only queue
// behind such a group are not in it.
std::vector<std::vector<Tid>> find_deadlocks(const WaitGraph& graph);

struct Waiter {
  const WaitClues* clues = nullptr;
  const AddressSpace* space = nullptr;
  Wait* wait = nullptr;
};

class Deadlocks {
 public:
  explicit Deadlocks(WaitReader& reader) : reader_(reader) {}

  // Given one round's waits that have a holder, sets `deadlock` in those that form a cycle and
  // still do at a second look. A new cycle is watched for 20 ms; without one, this takes no time.
  void mark(std::span<const Waiter> waiters);

 private:
  using Switches = std::map<Tid, uint64_t>;

  std::vector<Tid> releasers_now(const Waiter& waiter);
  bool stays_deadlocked(std::span<const Waiter* const> members, Time watch_until);

  WaitReader& reader_;
  // The switch counts of the threads that were found deadlocked, in this round and the last.
  Switches deadlocked_;
  Switches deadlocked_before_;
};

}  // namespace stacksnap
