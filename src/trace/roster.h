// Who exists: every process and thread that is being sampled.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "trace/thread.h"

namespace stacksnap {

// A reference to a thread or a process holds until the next sweep().
class Roster {
 public:
  explicit Roster(TraceCounts& counts) : counts_(counts) {}

  Thread* find(Tid tid) const;
  Process* find_process(Pid pid) const;

  Process& add_process(Pid pid, Attachment attachment);
  Thread& add(Process& process, Tid tid);

  // The rounds that it is owed are counted as lost.
  void remove(Thread& thread);
  // For one that went with no event to say so. Its process is kept until it has been listed().
  void vanished(Thread& thread);
  void listed(Process& process);
  // For one that has run exec, and so taken its leader's id.
  void renumber(Thread& thread, Tid tid);

  // Its last snapshot no longer holds.
  void unsettle(Thread& thread);
  // It is looked at first in each round again.
  void activate(Thread& thread);

  // Frees what has ended, and lets threads that have not run since `idle_since` become idle.
  void sweep(Time idle_since);
  bool needs_sweep() const;

  void clear();

  size_t thread_count() const { return by_tid_.size(); }
  // With no process either that may yet turn out to have some.
  bool empty() const;
  // Both may grow while they are walked, so walk them by index.
  const std::vector<std::unique_ptr<Process>>& processes() const { return processes_; }
  const std::vector<Thread*>& active() const { return active_; }

 private:
  TraceCounts& counts_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::unordered_map<Pid, Process*> by_pid_;
  std::unordered_map<Tid, Thread*> by_tid_;
  std::vector<Thread*> active_;
  std::vector<Process*> bereaved_;  // once for each thread that has ended
  std::vector<uint32_t> free_slots_;
  uint32_t slots_ = 0;
  uint64_t serials_ = 0;
};

}  // namespace stacksnap
