// The tracer's own counts.
#pragma once

#include <string_view>

#include "core/ids.h"

namespace stacksnap {

// The longest time that a thread stood still until we let it go on.
struct LongestWait {
  enum class Cause {
    Busy,     // with other threads
    Copy,     // of its own deep stack
    NoCpu,    // we were waiting for one
    Stopped,  // we were, by a signal or a freezer
    StopAll,
  };

  Duration time{};
  Tid tid = 0;
  std::string_view at;  // "a signal"
  Cause cause = Cause::Busy;
};

// Of threads that always want a CPU. One that queues stands where it was taken off, and wake-ups,
// ours too, favour a system call for that. The kernel's ticks are a fair count beside ours.
struct Overload {
  uint64_t samples = 0;
  uint64_t samples_in_calls = 0;
  uint64_t ticks = 0;
  uint64_t ticks_in_kernel = 0;
};

struct TraceCounts {
  uint64_t rounds = 0;
  uint64_t missed_late = 0;
  uint64_t missed_backlog = 0;
  uint64_t missed_suspended = 0;
  uint64_t lost_exited = 0;
  uint64_t lost_never_stopped = 0;
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t births_missed = 0;   // threads and processes that came and went between two rounds
  bool births_guessed = false;  // since /proc does not show whose those were
  uint64_t chosen = 0;          // threads that --thread has matched
  uint64_t stops_late = 0;      // the thread was running when we asked, and asleep when they came
  uint64_t skidded = 0;         // stops whose moment favours system calls; see stops/skid.h
  uint64_t forbidden = 0;       // of those, because we may not run on the thread's CPU
  uint64_t wakes_late = 0;      // of idle threads, noticed only by their process's clock
  uint64_t idle_stride = 1;     // the most rounds that one look at such a thread has stood for
  uint64_t active_stride = 1;   // the same for those that are not idle
  uint64_t borrowed = 0;        // samples from perf events with another of their thread's stacks
  uint64_t user_time_only = 0;  // from an event that cannot fire in the kernel
  uint64_t records_lost = 0;
  bool throttled = false;  // the kernel has held back samples of --perf
  uint64_t calls_restarted = 0;
  uint64_t calls_finished = 0;
  uint64_t calls_unrepaired = 0;
  bool left_children = false;  // a target had some, and --tree was not given
  Duration elapsed{};
  LongestWait longest_wait;
  Overload overload;

  uint64_t missed() const { return missed_late + missed_backlog + missed_suspended; }
};

}  // namespace stacksnap
