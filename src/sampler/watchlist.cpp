#include "sampler/watchlist.h"

#include <algorithm>
#include <utility>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// So many looks take about 0.1 ms.
constexpr size_t kLooksInSpurt = 32;
constexpr size_t kMostSpurts = 8;
constexpr Duration kRestAfterSpurt = 150us;

}  // namespace

void Watchlist::note_look(Watch& watch, Thread& thread) {
  if (thread.ended()) return;
  Activity& activity = activities[thread];
  const bool was_quiet = activity.history.quiet;
  const bool runs = thread.selected() && activity.state() == State::Running;
  const bool has_run = activity.take_has_run() || runs;
  const bool rests =
      !thread.selected() || (activity.rests() && tracees.life(thread).may_interrupt());
  watch.policy.note_look(activity.history, {has_run, rests});
  if (activity.history.quiet != was_quiet) ++thread.process.changes;
  if (activity.history.quiet && !was_quiet) thread.close_syscall();
  if (!was_quiet || !has_run) return;
  // Its run is among the known times from now on, so the bounds no longer hold.
  watch.most.reset();
  counts.wakes_late += watch.policy.trusted_clock() ? 1 : 0;
  if (watch.policy.takes_turns())
    counts.idle_stride = std::max(counts.idle_stride, watch.policy.quiet_stride());
}

// A process's CPU clock is the sum of its threads' times. What is left of it, less the times that
// we know, grows only if a quiet thread has run. Times that were read before the clock leave too
// much of it, and those read after it too little.
Policy::Verdict Watchlist::read_clock(const Process& process, Watch& watch) {
  const auto known_ns = [&](bool read) {
    int64_t sum = watch.quiet_ran_ns;
    for (Thread* thread : watch.active) {
      if (read) thread->read_schedstat();
      sum += static_cast<int64_t>(thread->ran_ns());
      dispatcher_.serve_if_due(1ms);
    }
    return sum;
  };
  using enum Policy::Verdict;
  const int64_t before = known_ns(watch.most != watch.least);
  const auto clock = static_cast<int64_t>(process_ran_ns(process.pid).value_or(0));
  // Where the threads have no times, the clock cannot be held against them.
  if (clock == 0 || before == 0) return Unknown;
  if (watch.most == watch.least && clock - before == watch.least) return SurelySlept;
  const int64_t least = clock - known_ns(true);
  const bool had_bounds = watch.most.has_value();
  const bool slept = had_bounds && least <= watch.most;
  watch.most = slept ? std::min(*watch.most, clock - before) : clock - before;
  watch.least = slept ? std::max(watch.least, least) : least;
  return slept ? Slept : had_bounds ? Woke : Unknown;
}

void Watchlist::look_at_quiet(Watch& watch, Quiet& entry, const Looker& look) {
  Thread& thread = *entry.thread;
  Activity& activity = activities[thread];

  watch.quiet_ran_ns -= static_cast<int64_t>(activity.schedstat().ran_ns);
  // Mostly it has gone back to sleep, and the list is still right.
  activity.listed_in = nullptr;
  activity.history.must_look = false;
  look(thread);
  note_look(watch, thread);
  activity.listed_in = &thread.process;
  watch.quiet_ran_ns += static_cast<int64_t>(activity.schedstat().ran_ns);
  entry.history = activity.history;
  if (entry.selected != thread.selected() || entry.rests != activity.rests())
    ++thread.process.changes;
}

void Watchlist::list_quiet(const Process& process, Watch& watch) {
  watch.listed_at = process.changes;
  std::vector<HeldThreads::Member> held;
  for (Quiet& entry : watch.quiet) {
    Thread& thread = *entry.thread;
    const Activity& activity = activities[thread];
    entry = {&thread, activity.history, thread.selected(), activity.rests()};
    if (thread.ended() || !entry.selected || !entry.rests || !plan.off_cpu) continue;
    entry.held = held.size();
    held.push_back({thread.slot, thread.serial});
  }
  watch.held = std::make_shared<const std::vector<HeldThreads::Member>>(std::move(held));
}

void Watchlist::observe_quiet(const Process& process, const Looker& look) {
  Watch& watch = watches_[process];
  Policy& policy = watch.policy;
  if (!policy.trusted_clock()) watch.most.reset();
  if (policy.asks_clock()) policy.note_clock(read_clock(process, watch));
  // While we hold a CPU, a thread that hands out work may queue for it, and its pool runs dry as we
  // look. So we let go often, if we are sure to get the CPU back at a moment of our own choosing.
  const bool in_spurts =
      policy.takes_turns() && !plan.perf && promptness_.hurries() && plan.frequency <= 200;
  if (watch.listed_at != process.changes) list_quiet(process, watch);
  HeldThreads held{watch.held, {}, round_};
  size_t looks = 0;
  for (Quiet& entry : watch.quiet) {
    if (!(entry.selected ? policy.is_due(entry.history)
                         : plan.names && policy.is_swept(entry.history))) {
      if (entry.selected && !entry.rests) observer_.hold(*entry.thread, round_);
      continue;
    }
    if (entry.held) held.looked_at.push_back(*entry.held);
    look_at_quiet(watch, entry, look);
    const bool spurt_ends = ++looks % kLooksInSpurt == 0 && looks / kLooksInSpurt <= kMostSpurts;
    if (in_spurts && spurt_ends) {
      dispatcher_.rest(kRestAfterSpurt);
    } else {
      dispatcher_.give_way();
    }
  }
  if (held.looked_at.size() < held.members->size()) recorder.hold(std::move(held));
}

// Into the active and the quiet.
void Watchlist::sort_threads(Process& process, Time now) {
  Watch& watch = watches_[process];
  watch.sorted_at = process.changes;
  watch.listed_at = watch.quiet_selected = 0;
  watch.quiet_ran_ns = 0;
  watch.active.clear();
  watch.quiet.clear();
  for (const auto& thread : process.threads) {
    if (thread->ended()) continue;
    Activity& activity = activities[*thread];
    History& history = activity.history;
    if (history.phase == 0) {
      // Scattered, since a pool's threads may wake in the order in which they were made.
      history.phase = thread->serial * 0x9e3779b97f4a7c15 >> 40 | 1U << 24;
      if (has_begun_) history.ran_at = now;
    }
    activity.listed_in = history.quiet ? &process : nullptr;
    if (!history.quiet) {
      watch.active.push_back(thread.get());
      continue;
    }
    watch.quiet.push_back({thread.get()});
    watch.quiet_selected += thread->selected() ? 1 : 0;
    watch.quiet_ran_ns += static_cast<int64_t>(activity.schedstat().ran_ns);
  }
}

const Watchlist::Choice& Watchlist::choose(Round round) {
  round_ = round;
  const Time now = Clock::now();
  size_t active = 0;
  for (const auto& process : roster.processes()) {
    if (watches_[*process].sorted_at != process->changes) sort_threads(*process, now);
    active += watches_[*process].active.size();
  }
  // The clock events see every running thread in each round.
  const uint64_t stride =
      !std::exchange(has_begun_, true) || plan.perf ? 1 : budget_.stride(active);
  counts.active_stride = std::max(counts.active_stride, stride);
  choice_.due.clear();
  choice_.has_turns = false;
  choice_.quiet = 0;
  for (const auto& process : roster.processes()) {
    Watch& watch = watches_[*process];
    const size_t quiet = watch.quiet_selected;
    watch.policy.begin_round({round_.number, now, plan.frequency, watch.active.size(), quiet,
                              stride, plan.names || plan.states});
    choice_.has_turns = choice_.has_turns || watch.policy.takes_turns();
    choice_.quiet += quiet;
    for (Thread* thread : watch.active) {
      Activity& activity = activities[*thread];
      // The members of a deadlock must come to be seen in the same round.
      const bool waits_for_lock =
          activity.state() != State::Running && !activity.last_look().holds_while;
      if (waits_for_lock ? round_.number % stride == 0 || activity.history.must_look
                         : watch.policy.is_due(activity.history)) {
        activity.history.must_look = false;
        choice_.due.push_back(thread);
      } else if (thread->selected()) {
        observer_.hold(*thread, round_);
      }
    }
  }
  return choice_;
}

void Watchlist::end_round(Duration took) {
  for (Thread* thread : choice_.due) note_look(watches_[thread->process], *thread);
  budget_.note(choice_.due.size(), took);
}

}  // namespace stacksnap
