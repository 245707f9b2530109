// Stops threads, and serves every event of theirs: a followed target waits for us at each.
#pragma once

#include <atomic>

#include "os/scheduler.h"
#include "trace/recorder.h"
#include "trace/roster.h"

namespace stacksnap {

class Stops {
 public:
  // `command` is our own child, or 0. Its exit is left for its parent to reap.
  Stops(Roster& roster, Recorder& recorder, TraceCounts& counts, Pid command);

  // Whether we stay attached. A process that needs ptrace for itself is let go at its next stop.
  bool stays_with(Process& process);

  // Returns 0 or errno, which is EDEADLK if it is too late to seize in this process.
  int seize(const Process& process, Tid tid, ptrace::Reports reports);
  // Any thread: the process and the thread that seize() is at, or zeros.
  std::pair<Pid, Tid> seizing() const { return {seizing_pid_, seizing_tid_}; }

  // Asks a thread to stop, and owes it the round. Returns false if it cannot be asked.
  bool request(Thread& thread, Round round);

  // Spins for a moment, in case the thread stops at once: that is sooner than we would wake.
  void poll_for(Thread& thread);

  // Serves the events that are waiting. It is cheap when there are none.
  void serve();

  // Sleeps, serving events. Returns at `deadline`, or after serving some.
  void wait(Time deadline);

  // Sleeps until each of `threads` has stopped, but not past `deadline`.
  void wait_for(std::span<Thread* const> threads, Time deadline);

  // From hold() to release(), threads that we stopped stay stopped.
  void hold() { holding_ = true; }
  void release();

  // Whether we leave a thread's CPU as we resume it. Unless the scheduler moves the thread,
  // which it often does not even if a CPU is idle, it would wait for the rest of our work.
  void step_aside(bool wanted) { step_aside_ = wanted; }
  CpuPin& pin() { return pin_; }

  bool command_exited() const { return command_exited_; }

 private:
  struct Held {
    Tid tid;
    ptrace::Resume how;
    int signal;
  };

  bool serve_one(Tid tid);
  void serve_all();
  void handle(const Event& event);
  void handle_stop(Thread& thread, const Event& event);
  void apply_repair(Thread& thread, const arch::RawRegisters& raw,
                    const arch::FinishedCall& finished, Reaction& reaction);
  void resume(Thread& thread, const Reaction& reaction, bool requested);

  Roster& roster_;
  Recorder& recorder_;
  TraceCounts& counts_;
  Pid command_;
  bool command_exited_ = false;
  std::atomic<Pid> seizing_pid_ = 0;
  std::atomic<Tid> seizing_tid_ = 0;

  // One signal may stand for several events. Only a search of every tracee finds them all, and
  // that takes long where there are thousands.
  bool search_due_ = false;
  Time search_allowed_;

  CpuPin pin_;
  bool step_aside_ = false;
  bool holding_ = false;
  std::vector<Held> held_;
};

}  // namespace stacksnap
