// When we must keep our hands off: programs that need ptrace for themselves, and threads that a
// stop would harm.
#pragma once

#include "stops/repairs.h"
#include "targets/roster.h"

namespace stacksnap {

class Restraint {
 public:
  Restraint(const Roster& roster, Repairs& repairs, Warnings& warnings)
      : roster_(roster), repairs_(repairs), warnings_(warnings) {}

  // Whether we stay attached. A process that we must not stay with is let go at its next stop.
  bool may_stay(Process& process);
  bool may_stay_after(Process& process, const Event& event);

  // For a thread that is running.
  bool may_stop(Thread& thread);

  // Warns if a child has stopped itself as one does that waits for its parent to trace it.
  void note_signal(const Process& process, int signal, const Call& call);
  void note_refusal(Thread& thread, int error);

 private:
  struct ProcessState {
    std::optional<bool> is_init;
    bool refusal_said = false;
    std::optional<Time> untouchable_until;
  };

  bool is_left_to_parent(const Process& process);

  const Roster& roster_;
  Repairs& repairs_;
  Warnings& warnings_;
  PerProcess<ProcessState> states_;
};

}  // namespace stacksnap
