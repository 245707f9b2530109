#include "stops/stops.h"

#include "os/stopped_call.h"
#include "targets/selection.h"

namespace stacksnap {
namespace {

using Kind = Event::Kind;

std::string_view occasion_of(const Stop& stop) {
  switch (stop.event.kind) {
    case Kind::Trap:
      return stop.request ? "our stop" : "its start";
    case Kind::Birth:
      return "a fork or a new thread";
    case Kind::Exec:
      return "an exec";
    case Kind::Exiting:
      return "its exit";
    case Kind::Call:
      return "a repair";
    default:
      return "a signal";
  }
}

}  // namespace

Stops::Stops(Roster& roster, Warnings& warnings, TraceCounts& counts, Pid command)
    : roster_(roster),
      counts_(counts),
      command_(command),
      repairs_(warnings, counts),
      tracees_(roster, repairs_, warnings, counts),
      restraint_(roster, repairs_, warnings),
      events_(roster, command) {}

// Brings the roster up to date. Returns null if no thread of ours is left waiting.
Thread* Stops::thread_for(const Event& event) {
  Thread* thread = event.kind == Kind::Exec ? tracees_.after_exec(event) : roster_.find(event.tid);
  if (event.kind == Kind::Gone) {
    if (event.tid != command_) reap(event.tid);
  } else {
    if (thread == nullptr) thread = tracees_.adopt(event.tid);
    const bool is_ours = event.kind == Kind::Exec && joins_our_pipeline(event.tid);
    if (thread != nullptr && !is_ours) return thread;
    ptrace::resume(event.tid, ptrace::Resume::Detach, event.signal);
  }
  if (thread != nullptr) tracees_.remove(*thread);
  return nullptr;
}

void Stops::repair(Stop& stop) {
  const Tid tid = stop.thread.tid();
  Reaction& reaction = stop.reaction;
  Life& life = tracees_.life(stop.thread);
  const bool is_handled = repairs_.continue_repair(stop.thread, stop.event, life, reaction);
  const bool may_repair =
      !is_handled && (reaction.repair != Repair::None || reaction.call_returned ||
                      stop.event.kind == Kind::Signal);
  if (!may_repair && reaction.counted.empty()) return;
  const auto raw = ptrace::registers(tid);
  if (!raw) {
    counts_.lost_exited += std::exchange(reaction.counted, {}).size();
    return;
  }
  stop.registers = arch::registers_at_stop(*raw);
  const auto finished = call_at_stop(tid, *raw);
  if (!finished) return;
  stop.call = finished->call;
  stop.result = finished->result;
  if (may_repair) repairs_.repair_call(stop.thread, stop.event, *raw, *finished, life, reaction);
  restraint_.note_signal(stop.thread.process, stop.event.signal, finished->call);
}

std::optional<Stop> Stops::accept(const Event& event) {
  const Time noticed = Clock::now();
  Thread* thread = thread_for(event);
  if (thread == nullptr) return std::nullopt;
  if (event.kind == Kind::Exiting) Roster::note_exiting(*thread);
  const bool stay = restraint_.may_stay_after(thread->process, event);
  std::optional<Stop> stop(Stop{*thread, event, noticed, tracees_.take_request(*thread),
                                tracees_.life(*thread).react(event, stay)});
  repair(*stop);
  return stop;
}

void Stops::let_go_on(const Paused& paused, LongestWait::Cause cause) {
  Thread& thread = *paused.thread;
  if (thread.ended()) return;
  tracees_.resume(thread, paused.how, paused.signal);
  const Duration waited = tracees_.resumed_at(thread) - paused.since;
  if (waited <= counts_.longest_wait.time || thread.process.launching) return;
  counts_.longest_wait = {waited, thread.tid(), paused.at,
                          events_.hindrance(waited).value_or(cause)};
}

void Stops::resume(const Stop& stop, LongestWait::Cause cause) {
  const Event& event = stop.event;
  // The kernel does not say when it stopped, so this is the earliest that it can have.
  Time since = std::max(events_.clear_at(), tracees_.resumed_at(stop.thread));
  if (stop.request && event.kind == Kind::Trap) since = std::max(since, stop.request->made_at);
  const Paused paused{&stop.thread, stop.reaction.resume.value_or(ptrace::Resume::Continue),
                      stop.reaction.signal, std::min(since, stop.noticed), occasion_of(stop)};
  // To be held, its report must be taken, and then our death would lose its signal.
  if (holding() && stop.request && event.kind != Kind::Signal) {
    take_report(event.tid);
    held_.push_back(paused);
  } else {
    let_go_on(paused, cause);
  }
  if (event.kind == Kind::Birth && roster_.find(event.other) == nullptr)
    tracees_.adopt(event.other);
}

void Stops::release() {
  for (const Paused& paused : held_) let_go_on(paused, holding_for_.value_or(LongestWait::Cause{}));
  held_.clear();
  holding_for_.reset();
}

// A stop that is under way may yet cut a call. But a thread in D state may not come to it for
// hours, and no debugger could attach meanwhile.
bool Stops::is_needed() {
  return repairs_.finishing_any() || std::ranges::any_of(roster_.tids(), [&](Tid tid) {
           Thread& thread = *roster_.find(tid);
           if (!tracees_.life(thread).awaited() && !tracees_.life(thread).replay_due())
             return false;
           const char letter = thread.read_stat().value_or(Stat()).letter;
           return letter == 'R' || letter == 't';
         });
}

void Stops::serve_unsampled(Time deadline, bool leaving) {
  release();
  for (const auto& process : roster_.processes()) {
    if (leaving && process->attachment == Attachment::Stay)
      process->attachment = Attachment::Briefly;
  }
  const auto event = events_.next(deadline);
  if (const auto stop = event ? accept(*event) : std::nullopt) resume(*stop);
}

}  // namespace stacksnap
