// Makes a capture of a thread that stands still: its stack, its script, its address space, its
// names, and the clues to its wait.
#pragma once

#include <functional>

#include "sampler/activity.h"
#include "sampler/runtime_readers.h"
#include "sampler/stack_copier.h"
#include "stops/tracees.h"

namespace stacksnap {

class Capturer {
 public:
  Capturer(const Plan& plan, Activities& activities, RuntimeReaders& readers)
      : plan_(plan), activities_(activities), readers_(readers) {}

  void begin_round(uint64_t number) { round_ = number; }

  struct Subject {
    Thread& thread;
    Sight sight;  // Stopped or Peeked
    const Registers& registers;
    State state = State::Running;
    std::optional<Call> asleep_in;
    size_t budget = 0;          // for the copy, in bytes
    bool may_postpone = false;  // rather than cut the copy for the budget's sake
    bool may_exec = false;      // its process may change as soon as it goes on, as at an exec
    bool wakes_often = false;   // it will not stand still for more than the copy
  };
  // Calls `release` exactly once, as soon as the thread need not stand still any longer. That
  // returns whether it has stood still until then. Null if it has not, or if this is postponed.
  std::unique_ptr<Capture> capture(const Subject& subject, const std::function<bool()>& release);

  // Adds all but the stack to a sample from a clock event. Returns false if its process has gone.
  // `unchanged`: the kernel has told of no new code and no new name since this last gave a space.
  bool complete(Thread& thread, Capture& capture, bool unchanged);

  // For a thread whose stack cannot be seen.
  std::unique_ptr<Capture> unseen(Thread& thread, Sight why);

  // Of the process as a whole, with the names that were last read.
  Identity identity_of(const Process& process);

  // Copies its stack from where it last was, and throws that away. Our caches go cold between
  // rounds, and the copy that it waits for is several times quicker just after this one.
  void warm_up(Thread& thread);
  bool has_copied(const Thread& thread) { return stacks_[thread].sp != 0; }

  StackExtent& extent(const Thread& thread) { return stacks_[thread].extent; }
  void make_room(size_t bytes) { copier_.make_room(bytes); }

 private:
  struct ThreadStack {
    StackExtent extent;
    Address sp = 0;  // of its last copy
    Address pc = 0;
  };
  struct Names {
    std::string process;
    std::string command;
    uint64_t program = 0;  // its serial
    uint64_t read_in = 0;  // the round
    Time checked_at;       // with whether it has new code
  };

  StackCopier::Outcome copy(const Subject& subject);
  std::unique_ptr<Capture> begin(const Subject& subject);
  void describe(const Subject& subject, Capture& capture, bool same_place, bool held);
  void identify(Thread& thread, Snapshot& snapshot, bool read, bool held);

  const Plan& plan_;
  Activities& activities_;
  RuntimeReaders& readers_;
  StackCopier copier_;
  PerThreadUntilExec<ThreadStack> stacks_;
  PerProcess<Names> names_;
  uint64_t round_ = 0;
};

}  // namespace stacksnap
