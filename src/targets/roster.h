// Who exists: every process and thread that is being sampled.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/counts.h"
#include "targets/thread.h"

namespace stacksnap {

// A reference to a thread or a process holds until the next sweep().
class Roster {
 public:
  explicit Roster(TraceCounts& counts) : counts_(counts) {}

  Thread* find(Tid tid) const;
  Process* find_process(Pid pid) const;

  Process& add_process(Pid pid, Attachment attachment);
  Thread& add(Process& process, Tid tid);

  // It has run exec, and so has a new program, and perhaps its leader's id.
  void note_exec(Thread& thread, Tid tid);
  static void note_exiting(Thread& thread) { thread.stage_ = Thread::Stage::Exiting; }
  void remove(Thread& thread);
  // A process that threads_unsure is kept, even with no thread, until this is called.
  void note_threads_sure(Process& process);

  bool needs_sweep() const { return departures_.size() >= 16; }
  // Frees what has ended.
  void sweep();

  size_t thread_count() const { return by_tid_.size(); }
  std::vector<Tid> tids() const;
  // With no process either that may yet turn out to have some.
  bool empty() const;
  // It may grow while events are served, so walk it by index.
  const std::vector<std::unique_ptr<Process>>& processes() const { return processes_; }

 private:
  class Slots {
   public:
    uint32_t take();
    void give_back(uint32_t slot) { free_.push_back(slot); }

   private:
    std::vector<uint32_t> free_;
    uint32_t count_ = 0;
  };

  TraceCounts& counts_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::unordered_map<Pid, Process*> by_pid_;
  std::unordered_map<Tid, Thread*> by_tid_;
  std::vector<Thread*> departures_;
  std::vector<Process*> maybe_empty_;
  Slots thread_slots_;
  Slots process_slots_;
};

}  // namespace stacksnap
