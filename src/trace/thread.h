// What the tracer keeps of one thread and of one process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/procfs.h"
#include "os/task_file.h"
#include "trace/life.h"
#include "trace/plan.h"
#include "trace/program.h"
#include "trace/rewinder.h"
#include "trace/skid.h"
#include "trace/stack_copier.h"

namespace stacksnap {

struct Process;

struct Thread {
  Process* process = nullptr;
  Tid tid = 0;
  uint32_t slot = 0;

  bool ended = false;    // it is swept away between rounds
  bool idle = false;     // it has not run for long, and is not in the roster's active list
  bool selected = true;  // by --thread
  State state = State::Running;
  uint64_t active_in = 0;  // the last round that began with it active, or in which it was born
  // While its progress is still this, its last snapshot holds.
  std::optional<Progress> settled;

  uint64_t serial = 0;
  std::string name;
  std::optional<Call> asleep_in;  // at the last look
  bool judged = false;            // `selected` goes with its name
  bool ever_selected = false;
  bool in_kernel = false;  // it is one of io_uring's workers, which have no user stack
  bool attached = false;
  bool reports_exit = false;
  bool spared = false;  // it was seen in a call that a stop would break
  bool woke_during_peek = false;
  Life life;
  Rewinder rewinder;
  StackExtent extent;
  Address sp = 0;  // of its last copy
  Address pc = 0;

  // Its progress at the last look, and what that says of the time since the one before.
  Progress progress;
  uint64_t latest_ran_ns = 0;  // by any read, also between looks
  Time looked_at;
  Time ran_at;
  double busy = 1;      // the share of recent time that it was running or runnable
  double queueing = 0;  // how much longer it has lately waited for a CPU than run, in ns
  int cpu = -1;
  Skid skid;
  uint64_t ran_ns_at_visit = 0;
  std::optional<uint64_t> preemptions;  // as we last left it to run
  // Its progress, while it still waits where our arrival on its CPU left it.
  std::optional<Progress> jostled;

  // Of the stop that is awaited.
  Time interrupted_at;
  std::optional<Progress> runnable_with;  // its progress when it was last seen runnable
  bool stop_is_local = false;
  bool woke_meanwhile = false;  // it was asleep as we took its CPU

  TaskFile schedstat_file{"schedstat"};
  TaskFile syscall_file{"syscall"};
  TaskFile stat_file{"stat"};
  TaskFile status_file{"status"};

  bool sampled() const { return !ended && !life.exiting(); }
  bool crowded() const { return queueing > 0; }
  // Whether it is most likely waiting for a CPU now.
  bool queues() const { return crowded() && state == State::Running; }
  // Only such a thread will be in the same state at a later look.
  bool always_busy() const { return busy > 0.9; }
  // Whether we hear of all its events.
  bool watched() const;

  // Each is none if the thread has gone; read_whereabouts() also if we may not look.
  std::optional<Progress> read_progress();
  std::optional<Whereabouts> read_whereabouts();
  std::optional<Stat> read_stat();
  std::optional<uint64_t> read_preemptions();

  void note_progress(const Progress& now, Time time);
};

struct Process {
  Pid pid = 0;
  uint64_t started = 0;  // tells it from a later process with its id; 0 if not read
  Attachment attachment = Attachment::Stay;
  bool counted = false;
  bool refused = false;  // a stop was, and the user has been told
  bool attaching = false;
  bool launching = false;       // our own child, which is not sampled before its exec
  bool exits_reported = false;  // by some thread
  std::optional<bool> is_init;
  bool relist = false;  // its threads may not be those that we know
  std::vector<std::unique_ptr<Thread>> threads;
  size_t idle_threads = 0;

  std::string name;
  std::string command;
  uint64_t named_round = 0;
  Time checked_at;  // its name, and whether it has new code
  TaskFile comm_file{"comm"};

  // At least this much of its CPU time is that of threads that we do not sample.
  std::optional<int64_t> unsampled_ns;

  // Made when first needed, which for most short-lived processes is never.
  std::unique_ptr<Program> loaded;
  Program& program(Tid live_tid);
};

}  // namespace stacksnap
