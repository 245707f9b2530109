// The tracer: attaches, takes rounds on schedule, and lets go.
#pragma once

#include <atomic>

#include "os/command.h"
#include "trace/attacher.h"
#include "trace/rounds.h"
#include "trace/schedule.h"

namespace stacksnap {

class Tracer {
 public:
  // `command`, if there is one, is the only target, and is released by run().
  Tracer(const Plan& plan, Channel& channel, Command* command);

  // Call it on a thread of its own, and end that thread afterwards: its exit lets go of every
  // target, and unlike a detach it wakes no sleeper. Throws Error if nothing can be sampled.
  //
  // Returns false if it was only interrupted. It may then be run again, on another thread.
  bool run();

  // Any thread: makes run() return soon. Send its thread a SIGCHLD to wake it.
  void interrupt() { interrupted_ = true; }

  // Any thread, now and then. An exec waits until its dead siblings are reaped, and a seize waits
  // for the exec, so a tracer that is caught between the two needs another thread to reap.
  void unblock();
  bool attaching() const { return attaching_; }

 private:
  void attach_targets();
  void attach_again();
  Time ends_at() const;
  bool sample(Rounds& rounds);
  bool wait_until(Time deadline);
  bool targets_gone();
  void collect_owed(Rounds& rounds);
  void leave();

  const Plan& plan_;
  Channel& channel_;
  Command* command_;
  TraceCounts counts_;
  Roster roster_;
  Recorder recorder_;
  Stops stops_;
  Attacher attacher_;

  std::optional<Schedule> schedule_;
  Time started_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> attaching_ = true;
  Tid last_seen_seizing_ = 0;  // belongs to the caller of unblock()

  // What an interrupted run leaves for the next: each process with its start, and the time, in
  // clock ticks since boot.
  std::vector<std::pair<Pid, uint64_t>> left_;
  uint64_t left_at_ = 0;
};

}  // namespace stacksnap
