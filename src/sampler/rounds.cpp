#include "sampler/rounds.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// With this many active threads, a round outlasts a short time slice.
constexpr size_t kManyThreads = 32;
// So many quiet threads take longer to count than a move to another CPU takes.
constexpr size_t kWorthAMove = 256;

// So many looks take about 0.1 ms.
constexpr size_t kLooksInSpurt = 32;
constexpr size_t kMostSpurts = 8;
constexpr Duration kRestAfterSpurt = 150us;

// How long --stop-all keeps the others waiting for a thread that is slow to stop.
constexpr Duration kLongestHold = 20ms;

}  // namespace

Rounds::Rounds(const Sampling& parts, Dispatcher& dispatcher, Backpressure& backpressure,
               Promptness& promptness, StackSource& source)
    : Sampling(parts),
      dispatcher_(dispatcher),
      backpressure_(backpressure),
      promptness_(promptness),
      source_(source),
      observer_(parts, dispatcher, backpressure, source),
      disturbance_(dispatcher),
      local_stops_(parts, dispatcher, observer_, disturbance_, promptness) {}

void Rounds::observe_now(Thread& thread) {
  dispatcher_.give_way();
  observe_at_once(thread);
}

void Rounds::observe_at_once(Thread& thread) {
  if (!thread.alive()) return;
  const Activity& activity = activities[thread];
  // Whatever can be done before the stop is, for one that will most likely be stopped again.
  const bool runs = thread.process.attachment != Attachment::Never &&
                    activity.state() == State::Running && thread.selected() &&
                    !activity.is_contended() && capturer.has_copied(thread) &&
                    tracees.life(thread).may_interrupt();
  if (runs) capturer.warm_up(thread);
  const auto request =
      observer_.observe(thread, {round_, runs ? thread.read_stat() : std::nullopt});
  if (!request) return;
  if (request->local) {
    disturbance_.displace(thread);
  } else if (!activity.is_contended()) {
    dispatcher_.poll_for(thread, request->made_at);
    disturbance_.add(Clock::now() - request->made_at);
  }
}

void Rounds::observe_or_put_in_line(Thread& thread) {
  const bool in_line = backpressure_.is_large(thread) &&
                       activities[thread].state() == State::Running && thread.selected() &&
                       tracees.life(thread).may_interrupt();
  in_line ? backpressure_.put_in_line(thread, round_) : observe_now(thread);
}

void Rounds::observe_line() {
  disturbance_.await_displaced();
  while (const auto next = backpressure_.next_in_line()) {
    round_ = next->round;
    observe_now(*next->thread);
    counts.lost_exited += next->thread->alive() ? 0 : 1;
    disturbance_.await_displaced();
  }
}

void Rounds::note_look(Watch& watch, Thread& thread) {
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
Policy::Verdict Rounds::read_clock(const Process& process, Watch& watch) {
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

void Rounds::look_at_quiet(Watch& watch, Quiet& entry) {
  Thread& thread = *entry.thread;
  Activity& activity = activities[thread];

  watch.quiet_ran_ns -= static_cast<int64_t>(activity.schedstat().ran_ns);
  // Mostly it has gone back to sleep, and the list is still right.
  activity.listed_in = nullptr;
  activity.history.must_look = false;
  // Brief work would be over by the time that events had been served.
  observe_at_once(thread);
  note_look(watch, thread);
  activity.listed_in = &thread.process;
  watch.quiet_ran_ns += static_cast<int64_t>(activity.schedstat().ran_ns);
  entry.history = activity.history;
  if (entry.selected != thread.selected() || entry.rests != activity.rests())
    ++thread.process.changes;
}

void Rounds::list_quiet(const Process& process, Watch& watch) {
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

void Rounds::observe_quiet(const Process& process) {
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
    look_at_quiet(watch, entry);
    const bool spurt_ends = ++looks % kLooksInSpurt == 0 && looks / kLooksInSpurt <= kMostSpurts;
    in_spurts&& spurt_ends ? dispatcher_.rest(kRestAfterSpurt) : dispatcher_.give_way();
  }
  if (held.looked_at.size() < held.members->size()) recorder.hold(std::move(held));
}

// Into the active and the quiet.
void Rounds::sort_threads(Process& process, Time now) {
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

void Rounds::choose_threads() {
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
  due_.clear();
  has_turns_ = false;
  quiet_threads_ = 0;
  for (const auto& process : roster.processes()) {
    Watch& watch = watches_[*process];
    const size_t quiet = watch.quiet_selected;
    watch.policy.begin_round({round_.number, now, plan.frequency, watch.active.size(), quiet,
                              stride, plan.names || plan.states});
    has_turns_ = has_turns_ || watch.policy.takes_turns();
    quiet_threads_ += quiet;
    for (Thread* thread : watch.active) {
      Activity& activity = activities[*thread];
      // The members of a deadlock must come to be seen in the same round.
      const bool waits_for_lock =
          activity.state() != State::Running && !activity.last_look().holds_while;
      if (waits_for_lock ? round_.number % stride == 0 || activity.history.must_look
                         : watch.policy.is_due(activity.history)) {
        activity.history.must_look = false;
        due_.push_back(thread);
      } else if (thread->selected()) {
        observer_.hold(*thread, round_);
      }
    }
  }
}

void Rounds::stop_all() {
  const Time started = Clock::now();
  stops.hold(LongestWait::Cause::StopAll);
  plain_.clear();
  for (const auto& process : roster.processes()) {
    for (const auto& thread : process->threads) plain_.push_back(thread.get());
  }
  std::erase_if(plain_, [&](Thread* thread) {
    dispatcher_.serve_if_due(1ms);
    return !observer_.observe_by_stop(*thread, round_);
  });
  // The time is for the slowest, not for our copies of the others.
  for (Time since = Clock::now(); Thread* const& thread : plain_) {
    const Time now = Clock::now();
    dispatcher_.wait_for({&thread, 1}, since + kLongestHold);
    if (!tracees.life(*thread).awaited()) since += Clock::now() - now;
  }
  stops.release();
  disturbance_.add(Clock::now() - started);
}

void Rounds::observe_all() {
  choose_threads();
  const Time started = Clock::now();
  local_stops_.choose(round_, due_, plain_);
  // A stop frees a CPU for whoever queues there, so those that come and go are seen before any.
  std::partition(plain_.begin(), plain_.end(),
                 [&](const Thread* thread) { return !activities[*thread].always_busy(); });
  const bool is_long = has_turns_ || due_.size() >= kManyThreads;
  const bool is_full = is_long && promptness_.machine_is_full();
  promptness_.expect_long_rounds(is_long);
  if (is_full) promptness_.note_delay(Duration::max());
  // A thread that takes turns may be the one whose CPU we have taken. If we let go of that, as we
  // do to await a stop, it would finish its work unseen.
  const bool keeps_cpu = has_turns_ && is_full;
  const size_t processes = roster.processes().size();

  // Active threads come first: we may have taken the CPU of one that feeds the others.
  if (!keeps_cpu) local_stops_.observe_at_start();
  for (Thread* thread : plain_) observe_or_put_in_line(*thread);
  if (!keeps_cpu) observe_line();
  // On a full machine a move is quick only in real time, and helps only if it is to another's CPU.
  if (quiet_threads_ >= kWorthAMove && !keeps_cpu && disturbance_.shared_a_cpu() &&
      std::ranges::count(due_, State::Running,
                         [&](Thread* thread) { return activities[*thread].state(); }) <
          cpu_count() &&
      (promptness_.hurries() || !promptness_.machine_is_full())) {
    local_stops_.step_aside();
  }
  const Time before_quiet = Clock::now();
  for (size_t i = 0; i < processes; ++i) observe_quiet(*roster.processes()[i]);
  const Duration for_quiet = Clock::now() - before_quiet;
  if (keeps_cpu) local_stops_.observe_at_start();
  observe_line();
  for (Thread* thread : local_stops_.tour()) {
    observe_now(*thread);
    const bool running = activities[*thread].state() == State::Running;
    counts.forbidden += running && !local_stops_.may_visit(thread->cpu()) ? 1 : 0;
  }
  disturbance_.await_displaced();
  for (Thread* thread : due_) note_look(watches_[thread->process], *thread);
  budget_.note(due_.size(), Clock::now() - started - for_quiet);
}

std::vector<TaskListing> Rounds::list_tasks() {
  std::vector<TaskListing> listings;
  for (size_t i = 0; i < roster.processes().size(); ++i) {
    Process& process = *roster.processes()[i];
    for (auto& [runtime, reader] : readers.task_readers(process)) {
      listings.push_back({capturer.identity_of(process), round_, process.loaded->code().space(),
                          runtime, std::move(reader)});
    }
    dispatcher_.serve_if_due();
  }
  return listings;
}

void Rounds::order_survey() {
  auto survey = std::make_unique<RawSurvey>(RawSurvey{.tasks = list_tasks()});
  for (const auto& process : roster.processes()) {
    const auto live = std::ranges::find_if(process->threads, &Thread::alive);
    if (live != process->threads.end()) survey->targets[process->pid] = (*live)->tid();
  }
  recorder.order_survey(std::move(survey));
}

void Rounds::begin(Round round, Time moment) {
  round_ = round;
  capturer.begin_round(round.number);
  recorder.begin_round();
  observer_.begin_round(round, moment);
}

Duration Rounds::take(Duration late) {
  disturbance_.begin_round();
  plan.stop_all ? stop_all() : observe_all();
  source_.end_round();
  if (plan.tasks) {
    for (TaskListing& listing : list_tasks()) recorder.list_tasks(std::move(listing));
  }
  if (recorder.wants_survey()) order_survey();
  recorder.end_round();
  promptness_.note_delay(late);
  return disturbance_.total();
}

void Rounds::retake(Thread& thread, Round round) {
  round_ = round;
  observe_or_put_in_line(thread);
  disturbance_.await_displaced();
}

bool Rounds::follow_hints() {
  bool retook = false;
  for (const Hint& hint : recorder.take_hints()) {
    Thread* thread = roster.find(hint.tid);
    const bool cut = hint.kind == Hint::Kind::Cut;
    if (thread != nullptr && hint.kind != Hint::Kind::WaitAgain)
      capturer.extent(*thread).learn(hint);
    const bool may_do_better =
        cut ? hint.copied < kLargestCopy : hint.kind == Hint::Kind::WaitAgain;
    if (thread != nullptr && may_do_better) activities[*thread].expire();
    if (!cut || !hint.provisional) continue;
    if (thread != nullptr && thread->alive()) {
      retake(*thread, hint.round);
    } else {
      ++counts.lost_exited;
    }
    retook = true;
  }
  observe_line();
  return retook;
}

bool Rounds::settle_owed() {
  std::vector<Thread*> owed;
  for (const Tid tid : roster.tids()) {
    const Life& life = tracees.life(*roster.find(tid));
    if (life.owed() > 0 || life.replay_due()) owed.push_back(roster.find(tid));
  }
  for (Thread* each : owed) {
    Thread& thread = *each;
    dispatcher_.serve_if_due();
    Life& life = tracees.life(thread);
    if (life.owed() > 0 && life.awaited()) observer_.settle_owed(thread);
    if (life.owed() > 0 && !life.awaited() && thread.alive()) {
      activities[thread].note_preempted_by_us(std::nullopt);
      retake(thread, life.take_last());
    }
  }
  observe_line();
  return std::ranges::any_of(owed, [&](const Thread* thread) {
    const Life& life = tracees.life(*thread);
    return !thread->ended() && (life.owed() > 0 || life.replay_due());
  });
}

}  // namespace stacksnap
