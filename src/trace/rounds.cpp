#include "trace/rounds.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// With this many, the rest of a round takes longer than a move to another CPU does.
constexpr size_t kManyThreads = 100;

// How long --stop-all keeps the others waiting for a thread that is slow to stop.
constexpr Duration kLongestHold = 20ms;

}  // namespace

Rounds::Rounds(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops,
               TraceCounts& counts)
    : plan_(plan),
      roster_(roster),
      recorder_(recorder),
      stops_(stops),
      counts_(counts),
      observer_(plan, roster, recorder, stops, counts),
      promptness_(Duration(static_cast<int64_t>(1e9 / plan.frequency))),
      disturbance_(stops),
      visits_(plan, recorder, stops, observer_, disturbance_, promptness_) {}

void Rounds::observe_now(Thread& thread) {
  // Whatever can be done before the stop is, for one that will most likely be stopped again.
  const bool runs = thread.sp != 0 && thread.state == State::Running && thread.selected &&
                    !thread.crowded() && thread.life.may_interrupt();
  if (runs) recorder_.warm_up(thread);
  const auto stat = runs ? thread.read_stat() : std::nullopt;
  if (!observer_.observe(thread, round_, stat ? &*stat : nullptr)) return;
  if (!stat) thread.read_stat();
  thread.stop_is_local = thread.cpu == sched_getcpu();
  if (thread.stop_is_local) {
    disturbance_.displace(thread);
  } else if (!thread.crowded()) {
    stops_.poll_for(thread);
    disturbance_.add(Clock::now() - thread.interrupted_at);
  }
}

void Rounds::observe_idle(Process& process) {
  const bool proven = proof_.holds(process);
  // Another thread can rename one that is asleep, so each is looked at about once a second.
  const auto naming_period = static_cast<uint64_t>(plan_.frequency) + 1;
  size_t looks = 0;
  const size_t count = process.threads.size();
  for (size_t i = 0; i < count; ++i) {
    Thread& thread = *process.threads[i];
    if (thread.active_in >= round_.number || thread.ended) continue;
    const bool name_due = plan_.names && (thread.slot + round_.number) % naming_period == 0;
    if (thread.idle && !name_due) {
      if (!thread.selected) continue;
      if (proven) {
        recorder_.reuse(thread, round_);
        continue;
      }
      if (++looks % 16 == 0) stops_.serve();
      if (thread.idle && observer_.reuse_if_idle(thread, round_)) continue;
    }
    roster_.activate(thread);
    observe_now(thread);
    disturbance_.await_displaced();
  }
  if (!proven) proof_.recount(process);
}

void Rounds::stop_all() {
  const Time started = Clock::now();
  stops_.hold();
  plain_.clear();
  for (const auto& process : roster_.processes()) {
    for (const auto& thread : process->threads) plain_.push_back(thread.get());
  }
  std::erase_if(plain_,
                [&](Thread* thread) { return !observer_.observe_by_stop(*thread, round_); });
  stops_.wait_for(plain_, Clock::now() + kLongestHold);
  stops_.release();
  disturbance_.add(Clock::now() - started);
}

Duration Rounds::take(Round round, Duration late) {
  round_ = round;
  disturbance_.begin_round();
  recorder_.begin_round(round);
  if (plan_.stop_all) {
    stop_all();
  } else {
    // Active threads come first: we may have taken the CPU of one that feeds them.
    visits_.choose(round, roster_.active(), plain_);
    // A stop frees a CPU for whoever queues there, so those that come and go are seen before any.
    std::partition(plain_.begin(), plain_.end(),
                   [](const Thread* thread) { return !thread->always_busy(); });
    stops_.step_aside(roster_.thread_count() >= kManyThreads && !promptness_.machine_is_full());
    for (Thread* thread : roster_.active()) thread->active_in = round.number;
    const size_t processes = roster_.processes().size();
    proof_.begin_round(roster_);
    visits_.observe_at_start();
    for (size_t i = 0; i < plain_.size(); ++i) {
      if (i % 8 == 7) stops_.serve();
      observe_now(*plain_[i]);
    }
    disturbance_.await_displaced();
    for (size_t i = 0; i < processes; ++i) observe_idle(*roster_.processes()[i]);
    for (Thread* thread : visits_.tour()) {
      observe_now(*thread);
      counts_.forbidden +=
          thread->state == State::Running && !stops_.pin().allows(thread->cpu) ? 1 : 0;
    }
    disturbance_.await_displaced();
  }
  recorder_.end_round();
  promptness_.note_delay(late);
  return disturbance_.total();
}

void Rounds::retake(Thread& thread, Round round) {
  round_ = round;
  observe_now(thread);
  disturbance_.await_displaced();
}

bool Rounds::settle_owed() {
  bool owed = false;
  for (size_t i = 0; i < roster_.active().size(); ++i) {
    Thread& thread = *roster_.active()[i];
    if (thread.life.owed() > 0 && thread.life.awaited()) observer_.settle_owed(thread);
    if (thread.life.owed() > 0 && !thread.life.awaited()) {
      thread.jostled.reset();
      retake(thread, thread.life.take_last());
    }
    owed = owed || thread.life.owed() > 0 || (!thread.ended && thread.life.replay_due());
  }
  return owed;
}

}  // namespace stacksnap
