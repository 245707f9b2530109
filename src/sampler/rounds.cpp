#include "sampler/rounds.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// With this many, the rest of a round takes longer than a move to another CPU does.
constexpr size_t kManyThreads = 100;

// So many looks take about 0.1 ms.
constexpr size_t kLooksInSpurt = 32;
constexpr Duration kRestAfterSpurt = 150us;

// How long --stop-all keeps the others waiting for a thread that is slow to stop.
constexpr Duration kLongestHold = 20ms;

}  // namespace

Rounds::Rounds(const Sampling& parts, Dispatcher& dispatcher, Turns& turns, Promptness& promptness,
               PerfSampler* perf)
    : Sampling(parts),
      dispatcher_(dispatcher),
      turns_(turns),
      promptness_(promptness),
      observer_(parts, dispatcher, turns, perf),
      idle_watch_(plan, activities, dispatcher),
      disturbance_(dispatcher),
      visits_(parts, dispatcher, observer_, disturbance_, promptness) {}

void Rounds::observe_now(Thread& thread) {
  dispatcher_.give_way();
  observe_at_once(thread);
}

void Rounds::observe_at_once(Thread& thread) {
  if (!thread.alive()) return;
  const Activity& activity = activities[thread];
  // Whatever can be done before the stop is, for one that will most likely be stopped again.
  const bool runs = !plan.perf && activity.state() == State::Running && thread.selected() &&
                    !activity.crowded() && capturer.has_copied(thread) &&
                    tracees.life(thread).may_interrupt();
  if (runs) capturer.warm_up(thread);
  const auto request =
      observer_.observe(thread, {round_, runs ? thread.read_stat() : std::nullopt});
  if (!request) return;
  if (request->local) {
    disturbance_.displace(thread);
  } else if (!activity.crowded()) {
    dispatcher_.poll_for(thread, request->made_at);
    disturbance_.add(Clock::now() - request->made_at);
  }
}

void Rounds::observe_or_put_in_line(Thread& thread) {
  const bool in_line = turns_.is_large(thread) && activities[thread].state() == State::Running &&
                       thread.selected() && tracees.life(thread).may_interrupt();
  in_line ? turns_.put_in_line(thread, round_) : observe_now(thread);
}

void Rounds::observe_line() {
  disturbance_.await_displaced();
  while (const auto next = turns_.next_in_line()) {
    round_ = next->round;
    observe_now(*next->thread);
    counts.lost_exited += next->thread->alive() ? 0 : 1;
    disturbance_.await_displaced();
  }
}

void Rounds::observe_in_turn(Thread& thread, const IdleWatch::Pace& pace) {
  const Activity& activity = activities[thread];
  const Progress before = activity.progress();
  const bool rested = activities.is_idle(thread) || activities.takes_turns(thread);
  activities.activate(thread);
  // Brief work would be over by the time that events had been served.
  observe_at_once(thread);
  dispatcher_.give_way();
  if (!rested || !thread.selected() || thread.ended()) return;
  const bool woke = activity.progress() != before || activity.state() == State::Running;
  counts.wakes_late += woke && pace.late ? 1 : 0;
  if (woke && pace.by_turns) counts.idle_stride = std::max(counts.idle_stride, pace.stride);
  // One that waits for a lock must come to be seen in the same round as the others of a deadlock.
  const bool stirs = woke || !activity.last_look().holds_while;
  const bool takes_turns = stirs ? idle_watch_.note_wake(thread, pace) : pace.by_turns;
  // The clock events see it in every round that it runs.
  activities.set_takes_turns(thread,
                             takes_turns && !(plan.perf && activity.state() == State::Running));
}

// While we hold a CPU, a thread that hands out work may queue for it, and its pool runs dry as we
// look. So we let go often, if we are sure to get the CPU back at a moment of our own choosing.
size_t Rounds::threads_in_spurt(const IdleWatch::Pace& pace) const {
  if (!pace.by_turns || plan.perf || !promptness_.hurries()) return SIZE_MAX;
  // The rests take at most an eighth of the time.
  const double rests = 1.0s / plan.frequency / 8 / kRestAfterSpurt;
  const double threads = static_cast<double>(roster.thread_count()) / rests;
  return std::max(kLooksInSpurt * pace.stride, static_cast<size_t>(threads));
}

void Rounds::observe_idle(Process& process) {
  const IdleWatch::Pace pace = idle_watch_.pace(process, round_);
  had_turns_ = had_turns_ || pace.by_turns;
  const uint64_t naming_stride = idle_watch_.rounds_in_a_second();
  const size_t count = process.threads.size();
  const size_t spurt = threads_in_spurt(pace);
  for (size_t i = 0; i < count; ++i) {
    Thread& thread = *process.threads[i];
    if (i % (pace.stride > 8 ? 256 : 8) == 0) dispatcher_.give_way();
    if (i % spurt == spurt - 1) dispatcher_.rest(kRestAfterSpurt);
    if (activities.is_seen_to(thread) || thread.ended()) continue;
    // Scattered, since a pool's threads may wake in the order in which they were made.
    const uint64_t turn = round_.number + (thread.serial * 0x9e3779b97f4a7c15 >> 40);
    const bool in_turn = turn % pace.stride == 0;
    if (in_turn && pace.by_turns) idle_watch_.prepare(thread);
    // Another thread can rename one that is asleep.
    const bool name_due = plan.names && turn % naming_stride == 0;
    if (!name_due && activities.is_idle(thread)) {
      if (!thread.selected()) continue;
      if (!in_turn) recorder.reuse(thread, round_);
      if (!in_turn || observer_.reuse_if_idle(thread, round_)) continue;
    }
    const bool held = !name_due && !in_turn && pace.by_turns && activities.takes_turns(thread);
    held ? observer_.hold(thread, round_) : observe_in_turn(thread, pace);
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
  // Active threads come first: we may have taken the CPU of one that feeds them.
  visits_.choose(round_, plain_);
  // A stop frees a CPU for whoever queues there, so those that come and go are seen before any.
  std::partition(plain_.begin(), plain_.end(),
                 [&](const Thread* thread) { return !activities[*thread].always_busy(); });
  const bool has_many = roster.thread_count() >= kManyThreads;
  const bool is_long = had_turns_ || activities.active().size() >= kLeastCrowd;
  const bool is_full = (has_many || is_long) && promptness_.machine_is_full();
  promptness_.expect_long_rounds(is_long);
  if (is_long && is_full) promptness_.note_delay(Duration::max());
  const size_t processes = roster.processes().size();
  // A thread that takes turns may be the one whose CPU we have taken. If we let go of that, as we
  // do to await a stop, it would finish its work unseen.
  const bool keeps_cpu = std::exchange(had_turns_, false) && is_full;
  const auto runs = [&](const Thread* thread) {
    return activities[*thread].state() == State::Running;
  };
  // On a full machine, a move is quick only in real time, and helps only if it is to another's CPU.
  dispatcher_.step_aside(
      has_many && !keeps_cpu &&
      (!is_full ||
       (promptness_.hurries() && std::ranges::count_if(activities.active(), runs) < cpu_count())));
  if (!keeps_cpu) visits_.observe_at_start();
  for (Thread* thread : plain_) observe_or_put_in_line(*thread);
  if (!keeps_cpu) observe_line();
  for (size_t i = 0; i < processes; ++i) observe_idle(*roster.processes()[i]);
  if (keeps_cpu) visits_.observe_at_start();
  observe_line();
  for (Thread* thread : visits_.tour()) {
    observe_now(*thread);
    const bool running = activities[*thread].state() == State::Running;
    counts.forbidden += running && !dispatcher_.pin().allows(thread->cpu()) ? 1 : 0;
  }
  disturbance_.await_displaced();
}

void Rounds::survey_tasks() {
  for (size_t i = 0; i < roster.processes().size(); ++i) {
    Process& process = *roster.processes()[i];
    for (TaskReader& reader : scripts.task_readers(process)) {
      recorder.survey_tasks({capturer.identity_of(process), round_, process.loaded->code().space(),
                             std::move(reader)});
    }
    dispatcher_.serve_if_due();
  }
}

void Rounds::begin(Round round, Time moment) {
  round_ = round;
  capturer.begin_round(round.number);
  recorder.begin_round();
  if (plan.perf) observer_.observe_on_cpu(round, moment);
}

Duration Rounds::take(Duration late) {
  activities.begin_round(round_.number);
  disturbance_.begin_round();
  plan.stop_all ? stop_all() : observe_all();
  if (plan.tasks) survey_tasks();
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
    if (thread != nullptr && may_do_better) activities.expire(*thread);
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
  for (size_t i = 0; i < activities.active().size(); ++i) {
    Thread& thread = *activities.active()[i];
    dispatcher_.serve_if_due();
    Life& life = tracees.life(thread);
    if (life.owed() > 0 && life.awaited()) observer_.settle_owed(thread);
    if (life.owed() > 0 && !life.awaited() && thread.alive()) {
      activities[thread].note_preempted_by_us(std::nullopt);
      retake(thread, life.take_last());
    }
  }
  observe_line();
  return std::ranges::any_of(activities.active(), [&](const Thread* thread) {
    const Life& life = tracees.life(*thread);
    return !thread->ended() && (life.owed() > 0 || life.replay_due());
  });
}

}  // namespace stacksnap
