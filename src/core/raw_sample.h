// What passes from the tracer to the worker, and the hints that flow back.
#pragma once

#include <functional>
#include <memory>

#include "core/snapshot.h"

namespace stacksnap {

struct WaitClues;

// An address space that was too much work for the tracer. Calling it may take long, and gives null
// if the process went first.
using LateSpace = std::function<std::shared_ptr<const AddressSpace>()>;

// A snapshot as the tracer leaves it, with what others need to complete it.
struct Capture {
  Snapshot snapshot;
  LateSpace late_space;
  std::shared_ptr<const WaitClues> clues;
  bool reusable = true;  // it holds for as long as its thread does not run

  void settle_space() {
    if (!late_space) return;
    snapshot.space = late_space();
    late_space = nullptr;
    if (!snapshot.space) snapshot.sight = Sight::Unreadable;
  }
};

// One thread in one round.
struct RawSample {
  uint32_t slot = 0;  // small, and the thread's own until it ends
  State state = State::Running;
  bool provisional = false;  // the tracer waits for a hint, and can take it again
  bool on_cpu = false;       // --perf keeps the last snapshot from a CPU apart from the last peek
  uint64_t serial = 0;       // of the thread: a snapshot is reused for no other
  Round round;
  CpuTimes cpu;
  Duration pause{};                  // of a stop
  std::unique_ptr<Capture> capture;  // null if the thread's last snapshot still holds
};

// Many quiet threads in one round, each counted as it last was. The list is the same from round to
// round, so this costs the tracer nothing for each of them.
struct HeldThreads {
  struct Member {
    uint32_t slot = 0;
    uint64_t serial = 0;
  };
  std::shared_ptr<const std::vector<Member>> members;
  std::vector<uint32_t> looked_at;  // the indexes of those that have samples of their own, in order
  Round round;
};

// The thread whose fault has ended its process, at its last stop.
struct Crash {
  int signal = 0;
  std::unique_ptr<Capture> capture;
};

// What has been learned from a thread's snapshot, for its next one.
struct Hint {
  enum class Kind {
    Cut,        // the copy was too short
    Enough,     // it was not
    WaitAgain,  // another look may tell more of its wait
  };

  Kind kind = Kind::Enough;
  Tid tid = 0;
  bool in_heap = false;  // the copy was of a stack with no known top
  uint64_t copied = 0;   // bytes of its longest piece
  uint64_t depth = 0;    // the most bytes that the walk needed of any piece
  Address top = 0;       // if a whole walk ended well before the copy did, where
  Address leads_to = 0;  // if it was cut at a switch of stacks, where the walk would go on
  bool provisional = false;
  Round round;
};

}  // namespace stacksnap
