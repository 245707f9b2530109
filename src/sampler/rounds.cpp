#include "sampler/rounds.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// With this many active threads, a round outlasts our time slice.
constexpr size_t kManyThreads = 32;
// So many quiet threads take longer to count than a move to another CPU takes.
constexpr size_t kWorthAMove = 256;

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
      local_stops_(parts, dispatcher, observer_, disturbance_, promptness),
      watchlist_(parts, dispatcher, observer_, promptness) {}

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
  const auto& [due, quiet_threads, has_turns] = watchlist_.choose(round_);
  const Time started = Clock::now();
  local_stops_.choose(round_, due, plain_);
  // A stop frees a CPU for whoever queues there, so those that come and go are seen before any.
  std::partition(plain_.begin(), plain_.end(),
                 [&](const Thread* thread) { return !activities[*thread].always_busy(); });
  // A thread whose CPU we have taken gets it back when our time slice ends. If that is before its
  // look, it finishes brief work unseen.
  if ((has_turns || due.size() >= kManyThreads) && promptness_.machine_is_full())
    promptness_.note_delay(Duration::max());
  const size_t processes = roster.processes().size();

  // Active threads come first: we may have taken the CPU of one that feeds the others.
  local_stops_.observe_at_start();
  for (Thread* thread : plain_) observe_or_put_in_line(*thread);
  observe_line();
  // On a full machine a move is quick only in real time, and helps only if it is to another's CPU.
  if (quiet_threads >= kWorthAMove && disturbance_.shared_a_cpu() &&
      std::ranges::count(due, State::Running,
                         [&](Thread* thread) { return activities[*thread].state(); }) <
          cpu_count() &&
      (promptness_.hurries() || !promptness_.machine_is_full())) {
    local_stops_.step_aside();
  }
  const Time before_quiet = Clock::now();
  // Brief work would be over by the time that events had been served.
  const Watchlist::Looker look = [this](Thread& thread) { observe_at_once(thread); };
  for (size_t i = 0; i < processes; ++i) watchlist_.observe_quiet(*roster.processes()[i], look);
  const Duration for_quiet = Clock::now() - before_quiet;
  observe_line();
  for (Thread* thread : local_stops_.tour()) {
    observe_now(*thread);
    const bool running = activities[*thread].state() == State::Running;
    counts.forbidden += running && !local_stops_.may_visit(thread->cpu()) ? 1 : 0;
  }
  disturbance_.await_displaced();
  watchlist_.end_round(Clock::now() - started - for_quiet);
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
