#include "trace/observer.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/inspect.h"
#include "trace/repair.h"

namespace stacksnap {
namespace {

bool is_chosen(const std::vector<Pattern>& patterns, const Thread& thread) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const Pattern& pattern) {
           return pattern.source() == std::to_string(thread.tid) || pattern.matches(thread.name);
         });
}

}  // namespace

Observer::Observer(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops,
                   TraceCounts& counts)
    : plan_(plan), roster_(roster), recorder_(recorder), stops_(stops), counts_(counts) {}

// Keeps its name up to date. Returns whether it is to be counted.
bool Observer::admit(Thread& thread, const Stat* stat) {
  if (!plan_.names) return true;
  if (stat != nullptr && (stat->name != thread.name || !thread.judged)) {
    thread.judged = true;
    thread.name = stat->name;
    thread.selected = is_chosen(plan_.threads, thread);
    if (thread.selected && !std::exchange(thread.ever_selected, true)) ++counts_.chosen;
    thread.process->unsampled_ns.reset();
    roster_.unsettle(thread);
  }
  return thread.selected;
}

// Returns true if the thread is in the middle of something of ours, and has been counted so.
bool Observer::defer(Thread& thread, Round round) {
  if (thread.life.replaying()) {
    recorder_.reuse(thread, round);
    return true;
  }
  if (!thread.life.awaited()) return false;
  thread.life.owe(round);
  // One that queues for a CPU will show the same stack whenever we look, but not the same state.
  constexpr size_t kRoundsUnwatched = 8;
  const bool may_wait = thread.queues() && !plan_.states;
  if (!may_wait || thread.life.owed() % kRoundsUnwatched == 0) settle_owed(thread);
  return true;
}

void Observer::settle_owed(Thread& thread) {
  // A thread in a stop that we have yet to serve is not asleep. Only one in D state can be.
  const auto progress = thread.read_progress();
  // To fall asleep it would have had to run.
  if (progress && progress == thread.runnable_with) return;
  const auto stat = progress ? thread.read_stat() : std::nullopt;
  if (!stat) return roster_.vanished(thread);
  if (stat->state() == State::Running) thread.runnable_with = progress;
  if (stat->state() == State::Running || stat->letter == 't' || stat->dead()) {
    if (thread.settled) thread.state = State::Running;
    return;
  }

  const std::vector<Round> owed = thread.life.settle();
  if (progress == thread.settled) {
    for (const Round& round : owed) recorder_.reuse(thread, round);
  } else if (peek(thread, *progress, owed) != Peek::Done) {
    for (const Round& round : owed) thread.life.owe(round);
    if (thread.ended) counts_.lost_exited += thread.life.settle().size();
  }
}

bool Observer::reuse(Thread& thread, Round round, const Progress& progress, const Stat* stat) {
  if (progress != thread.settled) return false;
  // Its stack is the same, but it may have been woken, and be waiting for a CPU.
  if (plan_.states && stat != nullptr && stat->state() != thread.state) {
    if (!recorder_.wanted(thread.state) || stat->state() != State::Running) return false;
    thread.state = State::Running;
    roster_.activate(thread);
  }
  recorder_.reuse(thread, round);
  return true;
}

bool Observer::reuse_if_idle(Thread& thread, Round round) {
  const auto stat = plan_.states ? thread.read_stat() : std::nullopt;
  const auto progress = thread.read_progress();
  return progress && reuse(thread, round, *progress, stat ? &*stat : nullptr);
}

// The order matters: progress, whereabouts, copy, and progress again. A thread that was not running
// in between, and whose progress is the same, cannot have touched its stack.
Observer::Peek Observer::peek(Thread& thread, const Progress& before,
                              std::span<const Round> rounds) {
  const auto where = thread.read_whereabouts();
  if (where && where->running) return Peek::Running;

  const bool usable = where && where->sp != 0;
  const auto stat = plan_.states || !usable ? thread.read_stat() : std::nullopt;
  if (!usable && (!stat || stat->dead() || (where && !thread.in_kernel))) {
    // It has exited, or is about to. If we are attached, an event will say so.
    if (!stat || !thread.attached) roster_.vanished(thread);
    return Peek::Gone;
  }
  if (usable && stat && stat->state() == State::Running) return Peek::Moved;
  // In a stop that only we can end, it is a running thread that waits for us.
  if (stat && stat->letter == 't' && thread.attached && !thread.life.group_stopped()) {
    stops_.poll_for(thread);
    return Peek::Moved;
  }
  thread.state = stat ? stat->state() : State::Sleeping;
  if (!usable || thread.process->program(thread.tid).is_32_bit()) {
    recorder_.record_unseen(thread, Sight::Unreadable, rounds);
    return Peek::Done;
  }
  thread.asleep_in = where->call;
  thread.spared = thread.spared || (where->call && is_fragile(*where->call));
  if (!recorder_.wanted(thread.state)) {
    thread.settled = before;
    return Peek::Done;
  }

  const Registers registers = arch::registers_at_peek(where->sp, where->pc, where->call);
  const Sight sight = recorder_.copy(thread, registers) ? Sight::Peeked : Sight::Unreadable;
  // Few sleeps are long enough for more than the copy to fit, so the rest usually comes after.
  const bool whole = plan_.waits || plan_.kernel || thread.process->program(thread.tid).restless();
  std::unique_ptr<Snapshot> snapshot;
  if (whole && !thread.woke_during_peek) {
    snapshot = recorder_.develop(thread, sight, true);
    recorder_.add_wait(thread, where->call, *snapshot);
  }
  thread.woke_during_peek = thread.read_progress() != before;
  if (thread.woke_during_peek) return Peek::Moved;
  if (!snapshot) {
    snapshot = recorder_.develop(thread, sight, false);
    recorder_.add_wait(thread, where->call, *snapshot);
  }
  thread.settled = before;
  recorder_.record(thread, std::move(snapshot), rounds);
  return Peek::Done;
}

bool Observer::may_stop(Thread& thread) {
  Process& process = *thread.process;
  if (thread.cpu < 0) thread.read_stat();
  if (process.attachment == Attachment::Never || thread.in_kernel) return false;
  if (thread.rewinder.cut_a_read()) {
    recorder_.note(fmt::format(
        "a stop may have cut a read of {} short, which this kernel gives no way to undo, so that "
        "thread is stopped no more: while it runs it counts as [running]",
        process.name));
    return false;
  }
  if (thread.spared) {
    recorder_.note(fmt::format(
        "a thread of {} receives with MSG_WAITALL, which a stop would cut short, so it is not "
        "stopped: while it runs it counts as [running]",
        process.name));
    return false;
  }
  const Program& program = process.program(thread.tid);
  if (program.is_32_bit()) return false;
  if (!program.checks_for_leaks()) return true;
  return !is_checking_for_leaks(process.pid, process.pid) &&
         (thread.tid == process.pid || !is_checking_for_leaks(process.pid, thread.tid));
}

bool Observer::stop(Thread& thread, Round round) {
  thread.settled.reset();
  if (!recorder_.wanted(thread.state)) return false;
  const bool allowed = may_stop(thread);
  if (allowed && stops_.request(thread, round)) return true;

  const auto stat = thread.read_stat();
  if (!stat || stat->dead()) {
    if (!thread.attached) roster_.vanished(thread);
  } else {
    // If we thought that we held it, another thread's exec has put a stranger under its id.
    thread.process->relist = thread.process->relist || allowed;
    recorder_.record_unseen(thread, Sight::Running, {&round, 1});
  }
  return false;
}

bool Observer::observe(Thread& thread, Round round, const Stat* stat) {
  if (!thread.sampled() || thread.process->launching) return false;
  // Its state and name can wait until it has had its turn.
  if (thread.queues() && thread.selected && defer(thread, round)) return false;
  std::optional<Stat> read;
  if (stat == nullptr && (plan_.names || plan_.states)) read = thread.read_stat();
  if (read) stat = &*read;
  if (plan_.names && !thread.attached && (stat == nullptr || stat->dead())) {
    roster_.vanished(thread);
    return false;
  }
  if (!admit(thread, stat) || defer(thread, round)) return false;

  // A thread that wakes during each of these has no long timeout for a stop to disturb.
  constexpr int kAttempts = 6;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto progress = thread.read_progress();
    if (!progress) {
      roster_.vanished(thread);
      return false;
    }
    if (attempt == 0) {
      thread.note_progress(*progress, Clock::now());
      if (progress == thread.jostled) {
        thread.life.owe(round);
        return false;
      }
      if (thread.life.owed() == 0 && reuse(thread, round, *progress, stat)) return false;
    }
    const Peek outcome = peek(thread, *progress, {&round, 1});
    if (outcome == Peek::Done) {
      for (const Round& owed : thread.life.settle()) recorder_.reuse(thread, owed);
    }
    if (outcome == Peek::Running) break;
    if (outcome != Peek::Moved || !thread.sampled() || defer(thread, round)) return false;
  }
  thread.state = State::Running;
  return stop(thread, round);
}

bool Observer::observe_by_stop(Thread& thread, Round round) {
  if (!thread.sampled() || thread.process->launching) return false;
  const auto stat = thread.read_stat();
  const auto where = thread.read_whereabouts();
  if (where && where->call) thread.spared = thread.spared || is_fragile(*where->call);
  // One in D state would not stop, and one that is stopped need not.
  if (!stat || stat->letter != 'S' || !where || where->running || !thread.life.may_interrupt() ||
      !may_stop(thread)) {
    return observe(thread, round, stat ? &*stat : nullptr);
  }
  if (!admit(thread, &*stat)) return false;
  thread.state = State::Sleeping;
  thread.asleep_in = where->call;
  return stop(thread, round);
}

}  // namespace stacksnap
