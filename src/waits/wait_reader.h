// Finds out what sleepers wait for and who holds it, without stopping them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/snapshot.h"

namespace stacksnap {

// A thread that was just seen not to be running.
struct Sleeper {
  Pid pid = 0;
  Tid tid = 0;
  State state = State::Sleeping;
  std::optional<Call> call;            // as /proc shows it, so it may be restart_syscall
  const Snapshot* snapshot = nullptr;  // registers, stack and address space
};

struct Waiter {
  Sleeper sleeper;
  Wait* wait = nullptr;
};

// Belongs to the tracer, so it is quick, and opens nothing that can hang.
class WaitReader {
 public:
  WaitReader();
  ~WaitReader();

  // Forgets the tables that were read for the last round.
  void begin_round();

  std::optional<Wait> read(const Sleeper& sleeper);

  // Given this round's waits that have a holder, sets `deadlock` in those that form a cycle and
  // still do at a second look.
  void mark_deadlocks(std::span<const Waiter> waiters);

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

// Innermost first: the kernel's stack where we may read it, and otherwise the one wchan frame.
std::vector<std::string> read_kernel_frames(Pid pid, Tid tid);

}  // namespace stacksnap
