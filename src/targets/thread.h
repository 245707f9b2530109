// Who a thread or a process is, and what /proc says of it. What others learn of one, they keep in
// tables of their own (per_thread.h).
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/procfs.h"
#include "os/task_file.h"
#include "targets/plan.h"
#include "targets/program.h"

namespace stacksnap {

struct Process;

class Thread {
 public:
  Thread(Process& owner, Tid tid, uint32_t free_slot, uint64_t new_serial)
      : process(owner), slot(free_slot), serial(new_serial), tid_(tid), generation_(new_serial) {}

  Process& process;
  const uint32_t slot;    // small, and used again once the thread has been swept away
  const uint64_t serial;  // never used again

  Tid tid() const { return tid_; }
  // Like the serial, but an exec gives it a new one.
  uint64_t generation() const { return generation_; }
  bool alive() const { return stage_ == Stage::Alive; }
  bool ended() const { return stage_ == Stage::Ended; }

  // These are kept only if Plan::names.
  const std::string& name() const { return name_; }
  const std::string& runtime_name() const { return runtime_name_; }
  bool selected() const { return selected_; }
  // Holds its names against --thread. Returns whether they were news.
  bool take_names(const std::string& name, const std::string& runtime_name,
                  const std::vector<Pattern>& patterns);
  // True once, for a thread that has been selected.
  bool newly_selected() { return selected_ && !std::exchange(ever_selected_, true); }

  // Each is none if the thread has gone; read_syscall() also if we may not look.
  std::optional<Schedstat> read_schedstat();
  std::optional<SyscallInfo> read_syscall();
  std::optional<Stat> read_stat();
  std::optional<Switches> read_switches();
  // Descriptors may be too few for two each, so a thread that seldom runs keeps only one.
  void close_syscall() { syscall_file_.close(); }

  // As of the last read that showed them.
  int cpu() const { return cpu_; }
  uint64_t ran_ns() const { return ran_ns_; }
  bool is_dying() const { return (flags_ & (Stat::kExiting | Stat::kKilled)) != 0; }
  bool in_kernel() const { return in_kernel_; }  // a worker of io_uring or vhost
  // Once after each read_stat(), if it is its process's only thread. Otherwise 0.
  uint64_t take_process_faults() { return std::exchange(process_faults_, 0); }

 private:
  friend class Roster;
  enum class Stage : uint8_t { Alive, Exiting, Ended };

  Tid tid_;
  uint64_t generation_;
  Stage stage_ = Stage::Alive;
  bool selected_ = true;
  bool ever_selected_ = false;
  bool name_is_judged_ = false;
  bool in_kernel_ = false;
  uint32_t flags_ = 0;
  int cpu_ = -1;
  uint64_t ran_ns_ = 0;
  uint64_t process_faults_ = 0;
  std::string name_;
  std::string runtime_name_;

  TaskFile schedstat_file_{"schedstat"};
  TaskFile syscall_file_{"syscall"};
  TaskFile stat_file_{"stat"};
  TaskFile status_file_{"status"};
};

struct Process {
  const Pid pid;
  const uint32_t slot;
  const uint64_t serial;
  Attachment attachment;

  uint64_t started = 0;         // tells it from a later process with its id; 0 if not read
  Pid forked_by = 0;            // if it was born in this run, and has not run exec since
  bool launching = false;       // our own child, which is not sampled before its exec
  bool threads_unsure = false;  // its threads may not be those that we know
  bool followed = false;        // its new children are sampled too
  std::vector<std::unique_ptr<Thread>> threads;
  // Grows when a thread comes or goes, and when one that the rounds have listed as quiet changes.
  uint64_t changes = 1;
  TaskFile comm_file{"comm"};

  // Made when first needed, which for most short-lived processes is never.
  std::unique_ptr<Program> loaded;
  Program& program(Tid live_tid);
  // Whether `loaded` is no longer what the process runs, as one of its threads shows.
  bool has_new_program(Thread& thread) const;
};

}  // namespace stacksnap
