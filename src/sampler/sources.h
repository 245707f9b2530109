// The sampler's two seams: who tells it of births, and who has the stack of a running thread that
// is not stopped.
#pragma once

#include <functional>

#include "sampler/schedule.h"
#include "targets/thread.h"

namespace stacksnap {

// Keeps the roster up to date. With --stay-attached, ptrace's events get there first.
class BirthSource {
 public:
  virtual ~BirthSource() = default;

  // Just before a round's looks.
  virtual void admit_births() = 0;
  // Between rounds, and after the last. It may leave what has happened since `until`.
  virtual void catch_up(Time until) = 0;
  // If not, each process's threads must be listed.
  virtual bool tells_of_threads() const = 0;
};

class StackSource {
 public:
  virtual ~StackSource() = default;

  // Moves the next rounds to the moments for which it will have stacks.
  virtual void keep_in_step(Schedule& /*schedule*/) {}
  // Counts the threads that it has caught at the round's moment, if `admit` lets it.
  using Admit = std::function<bool(Thread&)>;
  virtual void begin_round(Round /*round*/, Time /*moment*/, const Admit& /*admit*/) {}
  virtual bool has_counted(const Thread& /*thread*/) { return false; }

  // Counts one that a look has found running, now or later. Returns false if it cannot.
  virtual bool count(Thread& thread, Round round) = 0;
  // For one that a look has found asleep, before that is counted.
  virtual void note_asleep(Thread& /*thread*/) {}

  virtual void end_round() {}
  // After the last round, again and again. Returns whether a thread still awaits its stack.
  virtual bool wind_down(bool in_haste) = 0;
};

}  // namespace stacksnap
