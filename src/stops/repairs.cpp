#include "stops/repairs.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <cerrno>
#include <climits>
#include <csignal>

#include "arch/call_names.h"
#include "os/front.h"
#include "os/inspect.h"
#include "os/stopped_call.h"
#include "targets/refusal.h"

namespace stacksnap {
namespace {

using Kind = Event::Kind;

constexpr Duration kLeftAlone = std::chrono::seconds(1);

// Whether the thread would have been left in its call if we were not there.
bool is_our_doing(const Event& event, const Reaction& reaction) {
  if (event.kind == Kind::Trap) return reaction.repair != Repair::None;
  if (event.kind != Kind::Signal) return false;
  return (signal_state(event.tid).ignored & signal_bit(event.signal)) != 0;
}

// A signal that it is yet to get will have a stop of its own, and answer for the call there. And
// SIGCONT mostly follows job control's stop, which ends calls with or without us.
bool another_signal_answers(const Event& event) {
  return event.signal == SIGCONT || signal_state(event.tid).due != 0;
}

// Whether a call seems cut short, as far as that shows without its first argument.
bool looks_cut(Tid tid, const arch::FinishedCall& finished, const ProcessMemory& memory) {
  constexpr uint64_t kPage = 4096;  // an endless device gives way only between pages
  if (finished.result <= 0) return false;
  const auto got = static_cast<uint64_t>(finished.result);
  const auto& args = finished.call.args;
  if (finished.call.number == SYS_getrandom) return got < args[1];
  if (const auto transfer = read_transfer(finished.call, memory)) return got < transfer->size;
  return finished.call.number == SYS_read && got < args[2] && got % kPage == 0 &&
         may_read_endless_device(tid);
}

}  // namespace

Repairs::Repairs(Warnings& warnings, TraceCounts& counts)
    : warnings_(warnings),
      counts_(counts),
      stolen_(
          warnings, [this](const Thread& t) { return is_left_alone(t); },
          [this](const Thread& t) { return this->finishing(t); }) {}

void Repairs::report(Thread& thread, const Call& call, Harm harm, Culprit culprit) {
  constexpr const char* kHarms[] = {"failed with EINTR", "returned early",
                                    "may have returned early"};
  constexpr const char* kCulprits[] = {"our stop", "our stop",
                                       "an ignored signal, which wakes a traced thread"};
  constexpr const char* kRemedies[] = {"that thread is not stopped again",
                                       "that thread is not stopped again",
                                       "leaving out --stay-attached avoids this"};
  states_[thread].was_harmed = states_[thread].was_harmed || culprit != Culprit::IgnoredSignal;
  ++counts_.calls_unrepaired;
  warnings_.add_grave(
      fmt::format("{} in thread {} of process {} {}, because of {}; {}; {}",
                  arch::call_name(call.number), thread.tid(), describe_process(thread.process.pid),
                  kHarms[static_cast<int>(harm)], kCulprits[static_cast<int>(culprit)],
                  harm == Harm::Interrupted ? "the program must try again"
                                            : "if the program does not try again, data is lost",
                  kRemedies[static_cast<int>(culprit)]));
}

void Repairs::note_transfer(Thread& thread) {
  states_[thread].in_transfer = true;
  stolen_.note_transfer(thread);
}

void Repairs::note_asleep(Thread& thread, const std::optional<Call>& call) {
  ThreadState& state = states_[thread];
  if (std::exchange(state.in_transfer, false)) state.left_alone_until = Clock::now() + kLeftAlone;
  const ProcessMemory& memory = thread.process.program(thread.tid()).memory();
  const auto transfer = call ? read_transfer(*call, memory) : std::nullopt;
  if (!call || !transfer) return;
  // A pipe takes a write of this size whole or not at all, and others nearly always do.
  const bool counts_bytes = !transfer->receives && transfer->shape != Transfer::Shape::Messages;
  if (transfer->size <= (counts_bytes ? PIPE_BUF : 1)) return;
  if (blocking_medium(thread.tid(), *transfer)) note_transfer(thread);
}

bool Repairs::is_left_alone(const Thread& thread) {
  const ThreadState& state = states_[thread];
  return state.was_harmed || state.in_transfer ||
         (state.left_alone_until != Time() && Clock::now() < state.left_alone_until);
}

bool Repairs::is_unsafe_to_stop(Thread& thread) {
  ThreadState& state = states_[thread];
  if (std::exchange(state.in_transfer, false)) state.left_alone_until = Clock::now() + kLeftAlone;
  return is_left_alone(thread) || stolen_.could_steal(thread);
}

bool Repairs::wants_another_peek(const Thread& thread) {
  // A pipe or a socket holds far less than such a thread writes, so it is soon asleep.
  constexpr int kPeeks = 10;
  std::optional<int>& wanted = states_[thread].peeks_wanted;
  if (!wanted) wanted = may_make_large_writes(thread.process.pid, thread.tid()) ? kPeeks : 0;
  return *wanted > 0 && (*wanted)-- > 0;
}

void Repairs::end_finishing(ThreadState& state) {
  if (std::exchange(state.finisher, nullptr) && --finishing_ == 0) Front::shelter(false);
}

void Repairs::forget(const Thread& thread) { end_finishing(states_[thread]); }

bool Repairs::continue_repair(Thread& thread, const Event& event, Life& life, Reaction& reaction) {
  const Tid tid = thread.tid();
  ThreadState& state = states_[thread];
  if (event.signal == SIGPIPE && std::exchange(state.sigpipe_is_ours, false)) reaction.signal = 0;
  if (event.kind == Kind::Signal) stolen_.note_signal(thread, event.signal);
  if (!state.finisher) {
    if (event.kind == Kind::Signal) state.rewinder.before_signal(tid, event.signal);
    return false;
  }

  using Outcome = Finisher::Outcome;
  Finisher& finisher = *state.finisher;
  Outcome outcome = Outcome::Over;
  if (reaction.call_returned) {
    const auto raw = ptrace::registers(tid);
    const auto was_woken = [&] { return stolen_.taken_since(thread, state.armed_at); };
    if (raw) outcome = finisher.returned(tid, arch::result_in(*raw), was_woken);
  } else if (event.kind == Kind::Call) {
    return true;  // it enters the call
  } else {
    finisher.restore(tid);
    if (is_our_doing(event, {.repair = Repair::Untimed})) outcome = Outcome::Unfinished;
  }
  if (finisher.is_transfer()) note_transfer(thread);
  state.armed_at = Clock::now();
  if (outcome == Outcome::Unfinished && finisher.arm(tid)) {
    life.replay(reaction);
    return true;
  }
  if (outcome == Outcome::OwnSigpipe) {
    state.sigpipe_is_ours = true;
    life.replay(reaction);  // so that we stay for the signal's stop
  } else if (outcome != Outcome::Over) {
    report(thread, finisher.call(), Harm::CutShort,
           outcome == Outcome::NeverEnding ? Culprit::IgnoredSignal : state.culprit);
  }
  end_finishing(state);
  if (event.kind == Kind::Signal) state.rewinder.before_signal(tid, event.signal);
  return true;
}

// The kernel would go on with a timed sleep by way of restart_syscall, which the program never
// makes alone, and so may have forbidden itself. The call itself is made again, with its whole
// timeout.
void Repairs::avoid_restart_syscall(Thread& thread, const arch::RawRegisters& raw, const Call& call,
                                    Reaction& reaction) {
  if (!has_seccomp_filter(thread.tid())) return;
  states_[thread].rewinder.rewind(thread.tid(), raw, call, Remedy::Restart);
  if (reaction.answers_interrupt || thread.process.attachment != Attachment::Stay) return;
  // Signals that keep coming would keep that timeout from ever expiring.
  thread.process.attachment = Attachment::Briefly;
  reaction.resume = ptrace::Resume::Detach;
  warnings_.add(
      fmt::format("process {} has a seccomp filter, so a sleep that an ignored signal woke had to "
                  "start afresh; "
                  "we no longer stay attached to it",
                  describe_process(thread.process.pid)));
}

// Returns whether the call is made again.
bool Repairs::restart(Thread& thread, const arch::RawRegisters& raw,
                      const arch::FinishedCall& finished, Life& life, Reaction& reaction) {
  const Tid tid = thread.tid();
  const ProcessMemory& memory = thread.process.program(tid).memory();
  // Such a read has no timeout, and without us only a signal with a handler would cut it short.
  if (reaction.repair == Repair::Untimed && life.may_replay() &&
      is_short_endless_read(tid, finished, memory) &&
      (reaction.signal == 0 || !catches(tid, reaction.signal))) {
    reaction.repair = Repair::Any;
  }
  const Remedy remedy = remedy_for(tid, finished, reaction.repair, memory);
  if (remedy == Remedy::None || !states_[thread].rewinder.rewind(tid, raw, finished.call, remedy)) {
    return false;
  }
  if (remedy == Remedy::Replay) life.replay(reaction);
  // At a signal with a handler, the call fails after all.
  counts_.calls_restarted += reaction.signal == 0 || !catches(tid, reaction.signal) ? 1 : 0;
  return true;
}

void Repairs::repair_call(Thread& thread, const Event& event, const arch::RawRegisters& raw,
                          arch::FinishedCall finished, Life& life, Reaction& reaction) {
  const Tid tid = thread.tid();
  ThreadState& state = states_[thread];
  const auto memory = [&]() -> const ProcessMemory& {
    return thread.process.program(tid).memory();
  };
  if (reaction.call_returned && !arch::kStopHidesCall) {
    if (!is_short_endless_read(tid, finished, memory())) {
      life.replay_was_whole();
    } else if (reaction.resume == ptrace::Resume::Detach && signal_state(tid).due != 0) {
      life.replay(reaction);  // so that we stay for the stop of the signal that cut it
    }
  }
  if (event.kind != Kind::Trap && event.kind != Kind::Signal) return;
  if (event.kind == Kind::Trap && reaction.repair == Repair::None) return;
  const bool known =
      state.rewinder.reveal(tid, raw, finished, thread.process.attachment == Attachment::Stay);
  if (finished.result == arch::kRestartBlock && is_our_doing(event, reaction)) {
    return avoid_restart_syscall(thread, raw, finished.call, reaction);
  }
  // A signal such as that of raise() comes after a call that has simply succeeded.
  if (!may_be_cut(finished)) return;
  if (known && restart(thread, raw, finished, life, reaction)) return;

  Finisher::Finding found{finished.result == -EINTR};
  if (known) {
    found = Finisher::examine(tid, raw, finished, memory(), reaction.repair == Repair::Any);
    found.cut = found.cut || is_short_endless_read(tid, finished, memory());
  } else if (!found.cut) {
    found.cut = looks_cut(tid, finished, memory());
  }
  if (!found.cut || !is_our_doing(event, reaction)) return;

  state.culprit = !reaction.answers_interrupt      ? Culprit::IgnoredSignal
                  : reaction.repair == Repair::Any ? Culprit::Stop
                                                   : Culprit::StopAll;
  if (finished.result >= 0) note_transfer(thread);
  if (found.finisher && found.finisher->arm(tid)) {
    state.finisher = std::move(found.finisher);
    state.armed_at = Clock::now();
    if (++finishing_ == 1) Front::shelter(true);
    ++counts_.calls_finished;
    life.replay(reaction);
  } else if (!another_signal_answers(event)) {
    const Harm harm = finished.result < 0 ? Harm::Interrupted
                      : !found.finisher   ? Harm::PerhapsCutShort
                                          : Harm::CutShort;
    report(thread, finished.call, harm, state.culprit);
  }
}

}  // namespace stacksnap
