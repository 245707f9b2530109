#include "trace/rounds.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A CPU is worth a visit if the threads that skid there are busy for this share of the time.
constexpr double kWorthAVisit = 0.05;

// How long a thread on our CPU is given to stop before the round goes on without it.
constexpr Duration kLocalStop = 200us;

// About what our arrival and the end of the nap take from the thread that is there.
constexpr Duration kVisitCost = 30us;

// With this many, the rest of a round takes longer than a move to another CPU does.
constexpr size_t kManyThreads = 100;

// How long --stop-all keeps the others waiting for a thread that is slow to stop.
constexpr Duration kLongestHold = 20ms;

// Only a thread that is nearly always runnable will be in the same state at a later look.
constexpr double kAlwaysBusy = 0.9;

uint64_t ran_ns(Thread& thread) { return thread.read_progress().value_or(Progress()).ran_ns; }

// Whether it has had a turn since our arrival that was long enough to get it out of the kernel.
bool has_moved_on(Thread& thread) {
  constexpr uint64_t kShortestTurnNs = 25'000;
  return ran_ns(thread) - thread.ran_ns_at_visit > kShortestTurnNs;
}

}  // namespace

Rounds::Rounds(const Plan& plan, Roster& roster, Recorder& recorder, Stops& stops,
               TraceCounts& counts)
    : plan_(plan),
      roster_(roster),
      recorder_(recorder),
      stops_(stops),
      counts_(counts),
      observer_(plan, roster, recorder, stops, counts),
      promptness_(Duration(static_cast<int64_t>(1e9 / plan.frequency))) {}

// By their past alone. If only those that are running now were put off, some would be asleep by
// the time of the visit, and none the other way round, so sleep would be counted too often.
void Rounds::choose_visits() {
  const auto candidate = [&](const Thread* thread) {
    return plan_.on_cpu && thread->skid.prone() && thread->cpu >= 0 && !thread->spared &&
           thread->selected && thread->life.may_interrupt();
  };
  busy_by_cpu_.clear();
  for (const Thread* thread : roster_.active()) {
    if (!candidate(thread)) continue;
    busy_by_cpu_.resize(std::max<size_t>(busy_by_cpu_.size(), thread->cpu + 1));
    busy_by_cpu_[thread->cpu] += thread->busy;
  }
  plain_.clear();
  to_visit_.clear();
  for (Thread* thread : roster_.active()) {
    const bool visit = candidate(thread) && busy_by_cpu_[thread->cpu] >= kWorthAVisit;
    (visit ? to_visit_ : plain_).push_back(thread);
  }
  // A stop frees a CPU for whoever queues there, so those that come and go are seen before any.
  std::ranges::partition(plain_, [](const Thread* thread) { return thread->busy <= kAlwaysBusy; });
}

// Our arrival on a CPU skids as an interrupt does. Until the thread that it took off has run
// again, it waits where we put it, most likely at a call.
Thread* Rounds::find_ousted(int cpu) {
  for (Thread* thread : to_visit_) {
    if (thread->cpu != cpu) continue;
    const uint64_t before = std::exchange(thread->ran_ns_at_visit, ran_ns(*thread));
    if (thread->ran_ns_at_visit != before) return thread;
  }
  return nullptr;
}

void Rounds::nap_here() {
  nap(Duration(std::uniform_int_distribution(60'000, 120'000)(random_)));
  disturbed_ += kVisitCost;
}

// A thread that sleeps for microseconds is woken while we hold its CPU, and seems never to sleep.
// But unless it has to queue anyway, it was running only if we preempted it.
bool Rounds::tells_sleep(const Thread& thread) const { return plan_.states && !thread.crowded; }

void Rounds::observe_local(Thread& thread, const Stat* stat) {
  if (tells_sleep(thread)) told_.push_back(&thread);
  if (!observer_.observe(thread, round_, stat)) return;
  thread.stop_is_local = true;
  thread.woke_meanwhile =
      tells_sleep(thread) && thread.preemptions && thread.preemptions == thread.read_preemptions();
  displaced_.push_back(&thread);
}

// Our own timer has just taken this CPU, at a moment that no thread on it had a say in.
void Rounds::observe_here(bool arrived, const Thread* ousted) {
  const int here = sched_getcpu();
  Thread* jostled = nullptr;
  std::erase_if(to_visit_, [&](Thread* thread) {
    if (arrived && thread->cpu != here) return false;
    const auto stat = thread->sampled() ? thread->read_stat() : std::nullopt;
    if (stat && stat->cpu != here) return false;
    const bool running = stat && stat->state() == State::Running;
    if (thread == ousted && running && !has_moved_on(*thread)) {
      jostled = thread;
      return true;
    }
    // One that was reused could take the CPU, and the others would stop only after we had left.
    // Their stops would then wake us from afar, which skids too.
    if (running && thread->state == State::Running) thread->settled.reset();
    observe_local(*thread, stat ? &*stat : nullptr);
    return true;
  });

  if (displaced_.size() > 1 || jostled != nullptr) stops_.hold();
  await_displaced();
  if (jostled != nullptr) {
    // With the others held, the turn is its own, unless another program takes it.
    nap_here();
    if (!has_moved_on(*jostled) && jostled->busy > kAlwaysBusy) {
      jostled->jostled = jostled->read_progress();
    }
    observe_local(*jostled, nullptr);
    await_displaced();
  }
  stops_.release();
  for (Thread* thread : told_) thread->preemptions = thread->read_preemptions();
  told_.clear();
}

void Rounds::observe_now(Thread& thread) {
  // Whatever can be done before the stop is, for one that will most likely be stopped again.
  const bool runs =
      thread.sp != 0 && thread.state == State::Running && thread.selected && !thread.crowded;
  if (runs) recorder_.warm_up(thread);
  const auto stat = runs ? thread.read_stat() : std::nullopt;
  if (!observer_.observe(thread, round_, stat ? &*stat : nullptr)) return;
  if (!stat) thread.read_stat();
  thread.stop_is_local = thread.cpu == sched_getcpu();
  if (thread.stop_is_local) {
    displaced_.push_back(&thread);
  } else if (!thread.crowded) {
    stops_.poll_for(thread);
    disturbed_ += Clock::now() - thread.interrupted_at;
  }
}

// They cannot stop until we leave the CPU, so polling would only keep them waiting.
void Rounds::await_displaced() {
  if (displaced_.empty()) return;
  shared_a_cpu_ = true;
  const Time started = Clock::now();
  stops_.wait_for(displaced_, started + kLocalStop * (displaced_.size() + 1) / 2);
  disturbed_ += std::min(Clock::now() - started, kLocalStop);
  displaced_.clear();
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
    await_displaced();
  }
  if (!proven) proof_.recount(process);
}

void Rounds::visit_cpus() {
  // A thread may move to another CPU as we arrive, and be followed.
  for (size_t visits = 2 * to_visit_.size() + 4; visits > 0 && !to_visit_.empty(); --visits) {
    stops_.serve();
    const int cpu = to_visit_.front()->cpu;
    const Time started = Clock::now();
    for (Thread* thread : to_visit_) {
      if (thread->cpu != cpu) continue;
      if (thread->state == State::Running && !thread->crowded) recorder_.warm_up(*thread);
      thread->ran_ns_at_visit = ran_ns(*thread);
    }
    if (stops_.pin().move_to(cpu)) {
      promptness_.note_delay(Clock::now() - started);
      // Our arrival may have been at a call. The nap is what makes the moment fair.
      const Thread* ousted = find_ousted(cpu);
      for (Thread* thread : to_visit_) {
        if (thread->cpu == cpu && tells_sleep(*thread))
          thread->preemptions = thread->read_preemptions();
      }
      nap_here();
      observe_here(true, ousted);
      continue;
    }
    std::erase_if(to_visit_, [&](Thread* thread) {
      if (thread->cpu != cpu) return false;
      observe_now(*thread);
      counts_.forbidden += thread->state == State::Running ? 1 : 0;
      return true;
    });
  }
  stops_.pin().release();
  for (Thread* thread : to_visit_) observe_now(*thread);
  await_displaced();
}

void Rounds::stop_all() {
  const Time started = Clock::now();
  stops_.hold();
  plain_.clear();
  for (const auto& process : roster_.processes()) {
    for (const auto& thread : process->threads) plain_.push_back(thread.get());
  }
  for (Thread* thread : plain_) {
    if (observer_.observe_by_stop(*thread, round_)) displaced_.push_back(thread);
  }
  stops_.wait_for(displaced_, Clock::now() + kLongestHold);
  stops_.release();
  displaced_.clear();
  disturbed_ = Clock::now() - started;
}

Duration Rounds::take(Round round, Duration late) {
  round_ = round;
  disturbed_ = {};
  shared_a_cpu_ = false;
  recorder_.begin_round(round);
  if (plan_.stop_all) {
    stop_all();
  } else {
    // Active threads come first: we may have taken the CPU of one that feeds them.
    choose_visits();
    stops_.step_aside(roster_.thread_count() >= kManyThreads && !promptness_.machine_is_full());
    for (Thread* thread : roster_.active()) thread->active_in = round.number;
    const size_t processes = roster_.processes().size();
    proof_.begin_round(roster_);
    observe_here(false, nullptr);
    for (size_t i = 0; i < plain_.size(); ++i) {
      if (i % 8 == 7) stops_.serve();
      observe_now(*plain_[i]);
    }
    await_displaced();
    for (size_t i = 0; i < processes; ++i) observe_idle(*roster_.processes()[i]);
    visit_cpus();
  }
  recorder_.end_round();
  promptness_.note_delay(late);
  return disturbed_;
}

void Rounds::retake(Thread& thread, Round round) {
  round_ = round;
  observe_now(thread);
  await_displaced();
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
    owed = owed || thread.life.owed() > 0;
  }
  return owed;
}

}  // namespace stacksnap
