// Where and when the calling thread runs, and what the scheduler knows of others.
#pragma once

#include <sched.h>

#include <optional>

#include "core/ids.h"
#include "os/fd.h"

namespace stacksnap {

// Asks for exact timers and a quick turn on a CPU, as far as the kernel and our rights allow.
void become_prompt();

void nap(Duration length);

// Sleeps until a tracee or child has news, or for `limit`. Returns whose news it was, or 0 if
// that is not known; others may have news too. SIGCHLD must be blocked in every thread.
std::optional<Tid> await_child_signal(Duration limit);

// Keeps the calling thread on one CPU after another, and frees it again.
class CpuPin {
 public:
  CpuPin();

  // False if our cpuset forbids it.
  bool move_to(int cpu);
  void release();

 private:
  cpu_set_t allowed_{};
  bool pinned_ = false;
};

// The threads that are running or runnable on the whole machine, the caller among them.
class RunQueue {
 public:
  RunQueue();
  std::optional<int> length() const;

 private:
  Fd loadavg_;
};

// The sum of Progress::ran_ns over every thread that the process has or had.
std::optional<uint64_t> process_ran_ns(Pid pid);

// The CPU time that we have used.
Duration own_cpu_time();

}  // namespace stacksnap
