#include "sampler/observer.h"

#include "os/kernel.h"
#include "stops/restart.h"

#include "targets/selection.h"

namespace stacksnap {

using namespace std::chrono_literals;

// Keeps its name up to date. Returns whether it is to be counted.
bool Observer::admit(Thread& thread, const std::optional<Stat>& stat) {
  if (!plan.names) return true;
  if (!tracees.attached(thread) && (!stat || stat->dead())) {
    tracees.vanished(thread);
    return false;
  }
  const auto given = stat ? readers.look_up_name(thread, counts.rounds) : std::nullopt;
  if (stat && thread.take_names(stat->name, given ? *given : thread.runtime_name(), plan.threads)) {
    counts.chosen += thread.newly_selected() ? 1 : 0;
    activities[thread].expire();
  }
  return thread.selected();
}

void Observer::begin_round(Round round, Time moment) {
  source_.begin_round(round, moment, [&](Thread& thread) {
    // One that has ended since was alive then, under the name that it had.
    const auto stat = plan.names ? thread.read_stat() : std::nullopt;
    return stat && !stat->dead() ? admit(thread, stat) : thread.selected();
  });
}

// None if the thread has gone.
std::optional<Evidence> Observer::gather(Thread& thread, const std::optional<Stat>& stat) {
  const Life& life = tracees.life(thread);
  Evidence evidence{life.awaited(), life.owed() > 0, life.replay_number()};
  if (plan.states && stat) evidence.state = stat->state();
  if (evidence.stop_awaited) return evidence;
  const auto schedstat = thread.read_schedstat();
  if (!schedstat) return std::nullopt;
  evidence.schedstat = *schedstat;
  return evidence;
}

// Only --stay-attached and --perf are told of an exec. Returns whether there was one.
bool Observer::notice_exec(Thread& thread, Round round) {
  Process& process = thread.process;
  if (plan.perf || tracees.watched(thread) ||
      std::exchange(exec_checked_in_[process], round.number) == round.number ||
      !process.has_new_program(thread)) {
    return false;
  }
  const bool is_ours = joins_our_pipeline(process.pid);
  for (const auto& each : process.threads) {
    if (each->ended() || tracees.attached(*each)) continue;
    roster.note_exec(*each, each->tid());
    is_ours ? tracees.remove(*each) : activities[*each].expire();
  }
  process.threads_unsure = !is_ours;
  return true;
}

void Observer::defer(Thread& thread, Round round) {
  Life& life = tracees.life(thread);
  life.owe(round);
  // One that queues for a CPU will show the same stack whenever we look, but not the same state.
  constexpr size_t kRoundsUnwatched = 8;
  const bool may_wait = activities[thread].queues() && !plan.states;
  if (life.awaited() && (!may_wait || life.owed() % kRoundsUnwatched == 0)) settle_owed(thread);
}

void Observer::settle_owed(Thread& thread) {
  Activity& activity = activities[thread];
  std::optional<Schedstat>& runnable_with = memos_[thread].runnable_with;
  // A thread in a stop that we have yet to serve is not asleep. Only one in D state can be.
  const auto schedstat = thread.read_schedstat();
  // To fall asleep it would have had to run.
  if (schedstat && schedstat == runnable_with) return;
  const auto stat = schedstat ? thread.read_stat() : std::nullopt;
  if (!schedstat || !stat) return tracees.vanished(thread);
  if (stat->state() == State::Running) runnable_with = schedstat;
  if (stat->state() == State::Running || stat->letter == 't' || stat->dead()) {
    if (activity.state() == State::Uninterruptible || activity.last_look().holds_while) {
      activity.note_woken();
    }
    return;
  }

  Life& life = tracees.life(thread);
  const std::vector<Round> owed = life.settle();
  if (schedstat == activity.last_look().holds_while) {
    for (const Round& round : owed) recorder.reuse(thread, round);
  } else if (peek(thread, *schedstat, owed) != Peek::Done) {
    for (const Round& round : owed) life.owe(round);
    if (thread.ended()) counts.lost_exited += life.settle().size();
  }
}

void Observer::reuse(Thread& thread, Round round, const Evidence& evidence) {
  if (evidence.running || evidence.state == State::Running) activities[thread].note_woken();
  recorder.reuse(thread, round);
}

void Observer::hold(Thread& thread, Round round) {
  const Activity& activity = activities[thread];
  // One that has yet to have its first turn is not counted, as one that has ended is until its
  // next.
  if (thread.ended() || activity.looked_at() == Time()) return;

  Life& life = tracees.life(thread);
  life.awaited() || life.owed() > 0 ? life.owe(round) : recorder.reuse(thread, round);
}

// Also for the earlier rounds that are owed.
void Observer::record(Thread& thread, const Look& look, std::unique_ptr<Capture> capture,
                      std::span<const Round> rounds) {
  std::vector<Round> all = tracees.life(thread).settle();
  counts.borrowed += plan.perf ? all.size() : 0;
  all.insert(all.end(), rounds.begin(), rounds.end());
  recorder.record(thread, look, std::move(capture), all);
}

// The order matters: schedstat, whereabouts, copy, and schedstat again. A thread that was not
// running in between, and whose schedstat is the same, cannot have touched its stack.
Observer::Peek Observer::peek(Thread& thread, const Schedstat& before,
                              std::span<const Round> rounds) {
  const auto where = thread.read_syscall();
  if (!activities[thread].has_ever_run()) thread.close_syscall();
  if (where && where->running) return Peek::Running;

  const bool usable = where && where->sp != 0;
  const auto stat = plan.states || !usable ? thread.read_stat() : std::nullopt;
  if (!usable && (!stat || stat->dead() || (where && !thread.in_kernel()))) {
    // It has exited, or is about to. If we are attached, an event will say so.
    if (!stat || !tracees.attached(thread)) tracees.vanished(thread);
    return Peek::Gone;
  }
  if (usable && stat && stat->state() == State::Running) return Peek::Moved;
  // gVisor shows a thread that we have resumed in D state, until it has had a CPU.
  if (!can_peek() && (stat->letter == 'R' ||
                      (stat->letter == 'D' && Clock::now() - tracees.resumed_at(thread) < 1s))) {
    return Peek::Running;
  }
  // In a stop that only we can end, it is a running thread that waits for us.
  const Life& life = tracees.life(thread);
  if (stat && stat->letter == 't' && tracees.attached(thread) && !life.group_stopped()) {
    return Peek::InOurStop;
  }
  const State state = stat ? stat->state() : State::Sleeping;
  const Program& program = thread.process.program(thread.tid());
  if (!where || !usable || program.is_32_bit() || program.memory_is_locked()) {
    record(thread, {state}, capturer.unseen(thread, Sight::Unreadable), rounds);
    return Peek::Done;
  }
  return peek_asleep(thread, {state, false, before, life.replay_number()}, *where, rounds);
}

Observer::Peek Observer::peek_asleep(Thread& thread, const Look& look, const SyscallInfo& where,
                                     std::span<const Round> rounds) {
  source_.note_asleep(thread);
  if (thread.process.attachment != Attachment::Never)
    stops.repairs().note_asleep(thread, where.call);
  if (!recorder.needs_stack(look.state)) {
    activities[thread].saw(look);
    tracees.life(thread).settle();
    return Peek::Done;
  }
  // Few sleeps are long enough for more than the copy to fit.
  bool& woke = memos_[thread].woke_during_peek;
  const Registers registers = arch::registers_at_peek(where.sp, where.pc, where.call);
  auto capture =
      capturer.capture({.thread = thread,
                        .sight = Sight::Peeked,
                        .registers = registers,
                        .state = look.state,
                        .asleep_in = where.call,
                        .budget = recorder.room(),
                        .may_postpone = !backpressure_.is_ending(),
                        .wakes_often = woke},
                       [&] { return !(woke = thread.read_schedstat() != look.holds_while); });
  if (!capture) return Peek::Moved;
  record(thread, look, std::move(capture), rounds);
  return Peek::Done;
}

void Observer::count_unseen(Thread& thread, Round round) {
  if (source_.count(thread, round)) return;
  const auto stat = thread.read_stat();
  // One that is exiting has no stack left.
  if (stat && !stat->dead() && (stat->flags & Stat::kExiting) == 0) {
    record(thread, {State::Running}, capturer.unseen(thread, Sight::Running), {&round, 1});
  } else if (!tracees.attached(thread)) {
    tracees.vanished(thread);
  }
}

std::optional<StopRequest> Observer::stop(Thread& thread, StopRequest request) {
  activities[thread].saw({request.state});
  if (!recorder.wanted(request.state)) return std::nullopt;
  request.large = backpressure_.is_large(thread);
  if (request.large) capturer.make_room(capturer.extent(thread).expected());
  const int error = tracees.request_stop(thread, request);
  if (error == 0) {
    if (request.large) backpressure_.note_large_stop(thread);
    return request;
  }
  stops.restraint().note_refusal(thread, error);
  // If we thought that we held it, another thread's exec has put a stranger under its id.
  thread.process.threads_unsure = true;
  count_unseen(thread, request.round);
  return std::nullopt;
}

std::optional<StopRequest> Observer::observe(Thread& thread, Moment moment) {
  if (!thread.alive() || thread.process.launching) return std::nullopt;
  if (source_.has_counted(thread)) return std::nullopt;
  Activity& activity = activities[thread];
  const Round round = moment.round;
  if (!moment.stat) thread.take_process_faults();  // they are of an earlier look
  // The state and name of one that is on its way to a stop can wait until it has had its turn.
  const bool queues = activity.queues() && thread.selected() && tracees.life(thread).awaited();
  if (!queues && !moment.stat && (plan.names || plan.states)) moment.stat = thread.read_stat();
  if (!queues && !admit(thread, moment.stat)) return std::nullopt;

  // A thread that wakes during each of these has no long timeout for a stop to disturb.
  int peeks_left = 6;
  for (bool first = true; thread.alive(); first = false) {
    auto evidence = gather(thread, first ? moment.stat : std::nullopt);
    if (!evidence) {
      tracees.vanished(thread);
      break;
    }
    if (first && !evidence->stop_awaited) {
      dispatcher_.skid(thread).note_schedstat(activity.schedstat(), evidence->schedstat);
      activity.note_schedstat(evidence->schedstat, Clock::now());
    }
    Way way = choose_way(activity, *evidence);
    if (way == Way::Peek) {
      if (backpressure_.await_room(thread)) continue;
      if (notice_exec(thread, round) && (!thread.alive() || !admit(thread, thread.read_stat())))
        break;
      const Peek found =
          peeks_left-- > 0 ? peek(thread, evidence->schedstat, {&round, 1}) : Peek::Running;
      if (found == Peek::Done || found == Peek::Gone) break;
      if (found == Peek::InOurStop) dispatcher_.poll_for(thread, Time());
      if (found != Peek::Running) continue;

      // Brief work may end before the stop comes, so only what cannot wait is read before that.
      if (thread.cpu() < 0 && plan.on_cpu) moment.stat = thread.read_stat();
      evidence->running = true;
      evidence->may_stop =
          evidence->replay == 0 && plan.on_cpu && stops.restraint().may_stop(thread);
      way = choose_way(activity, *evidence);
    }
    if (way == Way::Stop && stops.repairs().wants_another_peek(thread)) {
      dispatcher_.rest(100us);
      ++peeks_left;
      continue;
    }
    if (way == Way::Stop) {
      if (backpressure_.is_large(thread) && backpressure_.await_large_stop()) continue;
      return stop(thread, {.round = round, .woke_meanwhile = moment.woke_meanwhile});
    }
    if (way == Way::Defer) defer(thread, round);
    if (way == Way::Reuse) reuse(thread, round, *evidence);
    if (way == Way::Unseen) count_unseen(thread, round);
    break;
  }
  return std::nullopt;
}

std::optional<StopRequest> Observer::observe_by_stop(Thread& thread, Round round) {
  if (!thread.alive() || thread.process.launching) return std::nullopt;
  const auto stat = thread.read_stat();
  const auto where = thread.read_syscall();
  if (!activities[thread].has_ever_run()) thread.close_syscall();
  if (where && !where->running) stops.repairs().note_asleep(thread, where->call);
  // One in D state would not stop, and one that is stopped need not, if it can be peeked.
  const bool by_stop =
      stat && (can_peek() ? stat->letter == 'S' && where && !where->running
                          : stat->letter != 'D' && !stat->dead() &&
                                (stat->letter != 't' || tracees.life(thread).group_stopped()));
  const bool is_unsafe =
      by_stop && where && where->call && is_unsafe_to_wake(thread.tid(), *where->call);
  if (by_stop && !is_unsafe) notice_exec(thread, round);
  if (!by_stop || is_unsafe || !thread.alive() || !tracees.life(thread).may_interrupt() ||
      !stops.restraint().may_stop(thread)) {
    return observe(thread, {round, stat});
  }
  if (!admit(thread, stat)) return std::nullopt;
  return stop(thread, {round, stat->state(), where ? where->call : std::nullopt});
}

}  // namespace stacksnap
