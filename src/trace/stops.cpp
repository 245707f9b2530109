#include "trace/stops.h"

#include <algorithm>
#include <csignal>

#include "os/inspect.h"
#include "os/scheduler.h"
#include "os/stopped_call.h"
#include "trace/arrivals.h"
#include "trace/repair.h"
#include "trace/targets.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

// A thread on a CPU stops well within this.
constexpr Duration kQuickStop = 60us;

// While it is traced, a namespace's init is immune even to its own crash, and would fault for ever.
bool must_die_untraced(Process& process, const Event& event) {
  constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  if (std::ranges::count(kFaults, event.signal) == 0) return false;
  if (!process.is_init) process.is_init = is_init(process.pid);
  return process.is_init == true && !catches(event.tid, event.signal);
}

// An exec waits for its siblings to die, and a seize waits for the exec. If the siblings then
// stopped to report their exit, nobody could resume them.
bool seize_could_deadlock(const Process& process, Tid tid) {
  return process.exits_reported && std::ranges::any_of(process.threads, [&](const auto& thread) {
           return thread->tid != tid && thread->reports_exit && thread->attached && !thread->ended;
         });
}

}  // namespace

Stops::Stops(Roster& roster, Recorder& recorder, TraceCounts& counts, Pid command)
    : roster_(roster), recorder_(recorder), counts_(counts), command_(command) {}

bool Stops::stays_with(Process& process) {
  if (process.attachment == Attachment::Stay && process.loaded &&
      process.loaded->checks_for_leaks()) {
    process.attachment = Attachment::Briefly;
    recorder_.note(
        "a process with a sanitizer's leak check is sampled as with --no-follow, since the check "
        "needs ptrace itself: its children are not sampled");
  }
  return process.attachment == Attachment::Stay;
}

int Stops::seize(const Process& process, Tid tid, ptrace::Reports reports) {
  if (seize_could_deadlock(process, tid)) return EDEADLK;
  seizing_pid_ = process.pid;
  seizing_tid_ = tid;
  const int error = ptrace::seize(tid, reports);
  seizing_tid_ = 0;
  return error;
}

bool Stops::request(Thread& thread, Round round) {
  const Pid pid = thread.process->pid;
  if (const int error =
          thread.attached ? 0 : seize(*thread.process, thread.tid, ptrace::Reports::Exec)) {
    const auto stat = thread.read_stat();
    if (error == EPERM && stat && !stat->dead() && !std::exchange(thread.process->refused, true)) {
      recorder_.note(explain_refusal(pid, thread.tid, error));
    }
    return false;
  }
  thread.interrupted_at = Clock::now();
  thread.attached = ptrace::interrupt(thread.tid);
  if (!thread.attached) return false;
  thread.life.interrupted(thread.state != State::Running);
  thread.life.owe(round);
  return true;
}

void Stops::poll_for(Thread& thread) {
  while (!serve_one(thread.tid) && Clock::now() - thread.interrupted_at < kQuickStop) {
  }
}

bool Stops::serve_one(Tid tid) {
  // A held thread would be reported again and again.
  if (std::ranges::find(held_, tid, &Held::tid) != held_.end()) return false;
  const auto event = next_event(tid);
  if (event) handle(*event);
  return event.has_value();
}

void Stops::serve_all() {
  // A target that makes events as fast as we serve them must not keep the rounds waiting.
  constexpr int kMostAtOnce = 64;
  for (int served = 0; served < kMostAtOnce && !command_exited_; ++served) {
    const Time started = Clock::now();
    const auto event = next_event();
    if (!event) {
      const Time now = Clock::now();
      search_allowed_ = now + 8 * (now - started);
      search_due_ = false;
      break;
    }
    handle(*event);
  }
  command_exited_ = command_exited_ || (command_ != 0 && has_exited(command_));
}

void Stops::serve() {
  if (const auto tid = await_child_signal(0ns)) {
    search_due_ = true;
    if (*tid != 0) serve_one(*tid);
  }
  if (search_due_ && !holding_ && Clock::now() >= search_allowed_) serve_all();
}

void Stops::wait(Time deadline) {
  if (!search_due_ || command_exited_) {
    const auto tid = await_child_signal(deadline - Clock::now());
    if (!tid) return;
    search_due_ = true;
    if (*tid != 0) serve_one(*tid);
  }
  serve_all();
}

void Stops::wait_for(std::span<Thread* const> threads, Time deadline) {
  const auto awaited = [](const Thread* thread) {
    return !thread->ended && thread->life.awaited();
  };
  while (true) {
    for (Thread* thread : threads) {
      if (awaited(thread)) serve_one(thread->tid);
    }
    if (std::ranges::none_of(threads, awaited)) return;
    const Duration left = deadline - Clock::now();
    const auto tid = left > 0ns ? await_child_signal(left) : std::nullopt;
    if (!tid) return;
    search_due_ = true;
    if (*tid != 0) serve_one(*tid);
  }
}

void Stops::release() {
  for (const Held& held : held_) ptrace::resume(held.tid, held.how, held.signal);
  held_.clear();
  holding_ = false;
}

void Stops::handle(const Event& event) {
  Thread* thread =
      event.kind == Kind::Exec ? after_exec(roster_, recorder_, event) : roster_.find(event.tid);
  if (event.kind == Kind::Gone) {
    if (event.tid == command_) {
      command_exited_ = true;
    } else {
      reap(event.tid);
    }
    if (thread == nullptr) return;
    counts_.lost_exited += thread->life.react(event, true).lost.size();
    roster_.remove(*thread);
    return;
  }
  if (thread == nullptr) thread = adopt(roster_, event.tid);
  if (thread == nullptr || (event.kind == Kind::Exec && joins_our_pipeline(event.tid))) {
    if (thread != nullptr) roster_.remove(*thread);
    ptrace::resume(event.tid, ptrace::Resume::Detach, event.signal);
    return;
  }
  handle_stop(*thread, event);
  if (event.kind == Kind::Birth && roster_.find(event.other) == nullptr)
    adopt(roster_, event.other);
}

void Stops::apply_repair(Thread& thread, const arch::RawRegisters& raw,
                         const arch::FinishedCall& finished, Reaction& reaction) {
  thread.spared = thread.spared || is_fragile(finished.call);
  Process& process = *thread.process;
  const ProcessMemory& memory = process.program(thread.tid).memory();
  // Such a read has no timeout, and without us only a signal with a handler would cut it short.
  if (reaction.repair == Repair::Untimed && thread.life.may_replay() &&
      is_short_endless_read(thread.tid, finished, memory) &&
      (reaction.signal == 0 || !catches(thread.tid, reaction.signal))) {
    reaction.repair = Repair::Any;
  }
  const Remedy remedy = thread.rewinder.repair(thread.tid, raw, finished, reaction.repair, memory,
                                               process.attachment == Attachment::Stay);
  if (remedy == Remedy::Replay) thread.life.replay(reaction);
}

void Stops::resume(Thread& thread, const Reaction& reaction, bool requested) {
  const ptrace::Resume how = reaction.resume.value_or(ptrace::Resume::Continue);
  thread.attached = how != ptrace::Resume::Detach;
  // Not while there are threads still to be seized.
  if (!thread.reports_exit && thread.process->attachment == Attachment::Stay &&
      !thread.process->attaching) {
    thread.reports_exit = ptrace::set_reports(thread.tid, ptrace::Reports::Exits);
    thread.process->exits_reported = true;
  }
  if (holding_ && requested) {
    held_.push_back({thread.tid, how, reaction.signal});
  } else {
    ptrace::resume(thread.tid, how, reaction.signal);
  }
}

void Stops::handle_stop(Thread& thread, const Event& event) {
  const Time noticed = Clock::now();
  Process& process = *thread.process;
  const bool requested = thread.life.awaited() && thread.interrupted_at != Time();
  if (must_die_untraced(process, event)) process.attachment = Attachment::Briefly;
  Reaction reaction = thread.life.react(event, stays_with(process));
  const bool wanted = !reaction.counted.empty();
  roster_.unsettle(thread);

  if (event.kind == Kind::Signal) thread.rewinder.before_signal(thread.tid, event.signal);
  std::optional<arch::RawRegisters> raw;
  const bool replayed = event.kind == Kind::Call && !thread.life.replaying();
  if (wanted || replayed || reaction.repair != Repair::None) raw = ptrace::registers(thread.tid);
  const Registers registers = raw ? arch::registers_at_stop(*raw) : Registers();
  const auto finished = raw ? call_at_stop(thread.tid, *raw) : std::nullopt;
  if (finished && reaction.repair != Repair::None) apply_repair(thread, *raw, *finished, reaction);
  if (replayed && finished && !arch::kStopHidesCall &&
      !is_short_endless_read(thread.tid, *finished, process.program(thread.tid).memory())) {
    thread.life.replay_was_whole();
  }
  if (!wanted) return resume(thread, reaction, false);
  if (!raw) {
    counts_.lost_exited += reaction.counted.size();
    return resume(thread, reaction, false);
  }

  const Sight sight = recorder_.copy(thread, registers) ? Sight::Stopped : Sight::Unreadable;
  std::unique_ptr<Snapshot> snapshot;
  if (event.kind != Kind::Trap || process.program(thread.tid).restless()) {
    snapshot = recorder_.develop(thread, sight, true);
  }
  // A thread that waits for a CPU may still be waiting in the next round. It is then not stopped
  // again, which also ensures that it gets to run between two stops.
  Duration excused{};
  const bool slow = !requested || noticed - thread.interrupted_at > 4 * kQuickStop;
  if (const auto progress = slow || thread.crowded() ? thread.read_progress() : std::nullopt) {
    if (thread.state == State::Running && progress->ran_ns != 0) thread.settled = progress;
    if (slow) excused = Duration(progress->queued_ns - thread.progress.queued_ns);
    if (slow) excused += Duration(progress->ran_ns - thread.progress.ran_ns);
  }
  resume(thread, reaction, requested);
  const Time began = requested ? std::min(thread.interrupted_at + excused, noticed) : noticed;
  const Duration pause = Clock::now() - began;
  if (requested && thread.stop_is_local && step_aside_ && !holding_) {
    if (thread.read_stat() && thread.cpu == sched_getcpu()) pin_.move_away();
  }

  if (requested && event.kind == Kind::Trap && thread.state == State::Running) {
    if (thread.stop_is_local) {
      // A remote stop would not shorten the pause of one that queues anyway, so few are tried.
      if (!thread.crowded() || thread.progress.turns % 8 == 0) thread.skid.stopped_locally();
    } else if (finished || !slow) {  // one that was not on its CPU shows nothing of skid
      counts_.skidded += thread.skid.prone() ? 1 : 0;
      thread.skid.stopped_remotely(finished.has_value());
    }
  }
  if (std::exchange(thread.woke_meanwhile, false) && finished) {
    thread.state = State::Sleeping;
    thread.asleep_in = finished->call;
    thread.settled.reset();
  }
  if (!snapshot) snapshot = recorder_.develop(thread, sight, false);
  recorder_.add_wait(thread, thread.asleep_in, *snapshot);
  recorder_.record(thread, std::move(snapshot), reaction.counted, pause);
}

}  // namespace stacksnap
