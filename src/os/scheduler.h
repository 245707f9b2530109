// Where and when the calling thread runs, and what the scheduler knows of others.
#pragma once

#include <sched.h>

#include <optional>

#include "core/ids.h"
#include "os/fd.h"

namespace stacksnap {

// The threads that are running or runnable on the whole machine, the caller among them.
class RunQueue {
 public:
  RunQueue();
  std::optional<int> length() const;
  // The id of the newest thread or process, which the same file shows.
  std::optional<Tid> last_id() const;

 private:
  std::optional<int> field(int index) const;

  Fd loadavg_;
};

// Gets the thread that made it exact timers, and a quick turn on a CPU.
class Promptness {
 public:
  // A delay of over `period` costs a round.
  explicit Promptness(Duration period);

  // Tells it how long the thread had to wait for a CPU. On a full machine that is milliseconds,
  // whatever its niceness, so it then takes the lowest real-time priority for a while, if it may.
  // Not always: a real-time thread takes a busy CPU even when another is idle.
  void note_delay(Duration delay);
  bool hurries() const { return may_hurry_ && hurry_until_; }

  // Whether more threads want a CPU, the caller among them, than there are CPUs.
  bool machine_is_full() const;

 private:
  void hurry();

  Duration too_late_;
  RunQueue run_queue_;
  bool may_hurry_ = false;
  std::optional<Time> hurry_until_;
  Duration span_ = std::chrono::seconds(1);
};

long cpu_count();

// Keeps the calling thread from taking a CPU from another when it wakes.
void become_unhurried();

void nap(Duration length);

// Sleeps until a tracee or child has news, or for `limit`. Returns whose news it was, or 0 if
// that is not known; others may have news too. SIGCHLD must be blocked in every thread.
// With no news, errno is EINTR if we were stopped meanwhile.
std::optional<Tid> await_child_signal(Duration limit);

// Keeps the calling thread on one CPU after another, and frees it again.
class CpuPin {
 public:
  CpuPin();

  bool allows(int cpu) const;
  // False if our cpuset forbids it.
  bool move_to(int cpu);
  void move_away();
  void release();

 private:
  cpu_set_t allowed_{};
  bool pinned_ = false;
};

// The sum of Progress::ran_ns over every thread that the process has or had.
std::optional<uint64_t> process_ran_ns(Pid pid);

// In the unit of a process's start in /proc.
uint64_t ticks_since_boot();

// The CPU time that we have used.
Duration own_cpu_time();
Duration thread_cpu_time();

}  // namespace stacksnap
