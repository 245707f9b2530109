// The rules of a traced thread's life: what each event calls for. They touch no process.
#pragma once

#include <utility>
#include <vector>

#include "os/ptrace.h"

namespace stacksnap {

// Which calls that failed with EINTR, or came up short, are to be made again.
enum class Repair {
  None,
  Untimed,  // it may have slept for long, and a new timeout would start afresh
  Any,      // we stopped it while it ran, so its call had only just begun
};

struct Reaction {
  std::vector<Round> counted;  // these rounds get the stack that it shows now
  std::vector<Round> lost;
  Repair repair = Repair::None;
  std::optional<ptrace::Resume> resume;  // none only if it has gone
  int signal = 0;
  bool answers_interrupt = false;
  bool call_returned = false;  // the one that was made again
};

class Life {
 public:
  // A thread that the kernel attached for us, whose first stop is yet to come.
  void born() { phase_ = Phase::Newborn; }

  // Whether it may be interrupted. If not, a stop is on its way, or it must be left alone.
  bool may_interrupt() const { return !awaited() && !replaying() && !exiting(); }
  void interrupted(bool asleep) { interrupt_ = asleep ? Repair::Untimed : Repair::Any; }

  // Whether a stop is on its way. It runs no code of its own before that, so the rounds that pass
  // are owed to the stack that it then shows.
  bool awaited() const { return interrupt_ != Repair::None || phase_ == Phase::Newborn; }
  void owe(Round round) { owed_.push_back(round); }
  size_t owed() const { return owed_.size(); }
  // For when its stack was seen without the stop, or never will be.
  std::vector<Round> settle() { return std::exchange(owed_, {}); }

  Round take_last() {
    const Round last = owed_.back();
    owed_.pop_back();
    return last;
  }

  // `stay` is whether we remain attached to it.
  Reaction react(const Event& event, bool stay);

  // Amends the reaction to a stop that cut a call short. The call, or the rest of it, is made
  // again, and the thread is left alone until it returns, or a long one would never finish.
  void replay(Reaction& reaction);
  // Signals that come faster than the read can finish must not keep it from returning at all.
  bool may_replay() const { return replays_ < 16; }
  void replay_was_whole() { replays_ = 0; }
  bool replaying() const { return phase_ == Phase::ReplayDue || phase_ == Phase::Replaying; }
  // The same from the start of one replay to its end, and for no other. 0 outside of one.
  uint64_t replay_number() const { return replaying() ? live_stops_ + 1 : 0; }

  // It will stop once more, as it enters the read. If our exit ended that stop, the kernel would
  // wake it as for a signal, and the read would come up short after all.
  bool replay_due() const { return phase_ == Phase::ReplayDue; }

  bool group_stopped() const { return phase_ == Phase::GroupStopped; }
  bool exiting() const { return phase_ == Phase::Exiting; }

 private:
  enum class Phase { Newborn, Live, GroupStopped, ReplayDue, Replaying, Exiting };

  Phase phase_ = Phase::Live;
  Repair interrupt_ = Repair::None;  // of the interrupt that is under way
  Repair overtaken_ = Repair::None;  // of one that another stop answered: its trap may yet come
  int replays_ = 0;                  // of one read
  bool just_replayed_ = false;
  uint64_t live_stops_ = 0;
  std::vector<Round> owed_;
};

}  // namespace stacksnap
