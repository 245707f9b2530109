// Reads what an interpreter knows of its threads, in the processes that have one.
#pragma once

#include "runtimes/python/tasks.h"
#include "sampler/channel.h"
#include "targets/per_thread.h"
#include "targets/warnings.h"
#include "waits/clues.h"

namespace stacksnap {

class Scripts {
 public:
  Scripts(const Plan& plan, Warnings& warnings) : plan_(plan), warnings_(warnings) {}

  // Whether the process has one, as far as its last listing shows.
  bool is_scripted(const Process& process) const;

  // The thread must stand still, and `copy` have its stack.
  Script read(Thread& thread, const Snapshot& copy);

  // Adds the GIL, if that is what the thread sleeps on.
  void add_clue(Thread& thread, WaitClues& clues);

  // The name that its program gave it, if it is time for another look at that.
  std::optional<std::string> look_up_name(Thread& thread, uint64_t round);

  // What reads the process's tasks, on another thread; null if it can have none.
  TaskReader task_reader(Process& process);

 private:
  struct ProcessState {
    uint64_t program = 0;
    std::shared_ptr<python::Interpreter> interpreter;
    TaskReader task_reader;
  };
  struct ThreadState {
    Tid inner_id = 0;
    Time name_due;
    Duration name_interval = std::chrono::milliseconds(2);
  };

  python::Interpreter* interpreter_of(Process& process);
  Tid inner_id(const Thread& thread);

  const Plan& plan_;
  Warnings& warnings_;
  PerProcess<ProcessState> processes_;
  PerThreadUntilExec<ThreadState> threads_;
};

}  // namespace stacksnap
