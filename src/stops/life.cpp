#include "stops/life.h"

#include <algorithm>
#include <csignal>

namespace stacksnap {
namespace {

// These make a wait fail with or without us.
bool stops_the_process(int signal) {
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

}  // namespace

Reaction Life::react(const Event& event, bool stay) {
  using enum Event::Kind;
  using ptrace::Resume;

  const Phase before = std::exchange(phase_, Phase::Live);
  const Repair ours = std::max(interrupt_, overtaken_);
  overtaken_ = event.kind == Trap ? Repair::None : interrupt_;
  interrupt_ = Repair::None;

  // The signal that cuts a read short is reported just after the read's return.
  if (before == Phase::Live && !std::exchange(just_replayed_, false)) replays_ = 0;
  just_replayed_ = before == Phase::Replaying;

  live_stops_ += before == Phase::ReplayDue || before == Phase::Replaying ? 0 : 1;

  Reaction reaction;
  if (event.kind == Gone) {
    phase_ = Phase::Exiting;
    reaction.lost = settle();
    return reaction;
  }
  reaction.counted = settle();
  reaction.resume = stay ? Resume::Continue : Resume::Detach;
  switch (event.kind) {
    case Trap:
      reaction.answers_interrupt = ours != Repair::None;
      // One that is not ours tells of a SIGCONT, which would have woken nobody without us.
      if (before != Phase::Newborn && before != Phase::GroupStopped) {
        reaction.repair = std::max(ours, Repair::Untimed);
      }
      break;
    case GroupStop:
      // Continuing would make it run. Detaching leaves it stopped.
      if (stay) reaction.resume = Resume::Listen;
      if (stay) phase_ = Phase::GroupStopped;
      break;
    case Signal:
      // Even an ignored signal wakes a traced thread.
      reaction.signal = event.signal;
      if (!stops_the_process(event.signal)) reaction.repair = Repair::Untimed;
      break;
    case Call:
      reaction.call_returned = before == Phase::Replaying;
      if (before == Phase::ReplayDue) {
        phase_ = Phase::Replaying;
        reaction.resume = Resume::UntilCall;
      }
      break;
    case Exiting:
      phase_ = Phase::Exiting;
      break;
    case Birth:
    case Exec:
    case Gone:
      break;
  }
  return reaction;
}

void Life::replay(Reaction& reaction) {
  phase_ = Phase::ReplayDue;
  ++replays_;
  reaction.resume = ptrace::Resume::UntilCall;
}

}  // namespace stacksnap
