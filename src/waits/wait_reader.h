// Finds out what sleepers wait for and who holds it, without stopping them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/snapshot.h"
#include "waits/kernel_frames.h"

namespace stacksnap {

// A thread that was just seen not to be running.
struct Sleeper {
  Pid pid = 0;
  Tid tid = 0;
  State state = State::Sleeping;
  std::optional<Call> call;            // as /proc shows it, so it may be restart_syscall
  const Snapshot* snapshot = nullptr;  // only its pc and its address space are used
};

struct Waiter {
  Sleeper sleeper;
  Wait* wait = nullptr;
};

// Belongs to the tracer, so it is quick, and opens nothing that can hang.
class WaitReader {
 public:
  // Only a `thorough` one finds holders and looks into event loops. That is the dear part, and
  // --why has no use for it.
  explicit WaitReader(bool thorough = true);
  ~WaitReader();

  // Forgets the tables that were read for the last round.
  void begin_round();

  std::optional<Wait> read(const Sleeper& sleeper);

  // Given this round's waits that have a holder, sets `deadlock` in those that form a cycle and
  // still do at a second look. A new cycle is watched for 20 ms; without one, this takes no time.
  void mark_deadlocks(std::span<const Waiter> waiters);

 private:
  bool stays_deadlocked(std::span<const Waiter* const> members, Time watch_until);

  struct Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace stacksnap
