// Reads what a language's runtime knows of its threads, in the processes that have one.
#pragma once

#include "core/runtime.h"
#include "targets/per_thread.h"
#include "targets/warnings.h"
#include "waits/clues.h"

namespace stacksnap {

class RuntimeReaders {
 public:
  RuntimeReaders(const Plan& plan, Warnings& warnings) : plan_(plan), warnings_(warnings) {}

  // Whether the process has one, as far as its last listing shows.
  bool is_scripted(const Process& process) const;
  bool is_preparing(Process& process);

  // As RuntimeReader has them. `copy` has the thread's stack.
  void read_still(Thread& thread, Snapshot& copy);
  // The same after a clock event. The script is marked unread unless it is seen to have stayed.
  void read_running(Thread& thread, Snapshot& copy);
  bool read_rest(Thread& thread, Snapshot& copy, bool held);

  // Adds the runtime's own lock, if that is what the thread sleeps on.
  void add_clue(Thread& thread, const Snapshot& copy, WaitClues& clues);

  // The name that its program gave it, if it is time for another look at that.
  std::optional<std::string> look_up_name(Thread& thread, uint64_t round);

  std::vector<std::pair<const Runtime*, TaskReader>> task_readers(Process& process);

 private:
  using Readers = std::vector<std::pair<const Runtime*, std::shared_ptr<RuntimeReader>>>;
  struct ProcessState {
    uint64_t program = 0;
    FoundRuntimes found;
    Readers readers;
  };
  struct ThreadState {
    Tid inner_id = 0;
    Script last_script;  // with --perf
    int64_t rounds_unchanged = 0;
    Time name_due;
    Duration name_interval = std::chrono::milliseconds(2);
  };

  const Readers& readers_of(Process& process);
  Tid inner_id(const Thread& thread);

  const Plan& plan_;
  Warnings& warnings_;
  PerProcess<ProcessState> processes_;
  PerThreadUntilExec<ThreadState> threads_;
};

}  // namespace stacksnap
