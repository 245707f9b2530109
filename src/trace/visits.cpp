#include "trace/visits.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A CPU is worth a visit if the threads that skid there are busy for this share of the time.
constexpr double kWorthAVisit = 0.05;

// About what our arrival and the end of the nap take from the thread that is there.
constexpr Duration kVisitCost = 30us;

uint64_t ran_ns(Thread& thread) { return thread.read_progress().value_or(Progress()).ran_ns; }

// Whether it has had a turn since our arrival that was long enough to get it out of the kernel.
bool has_moved_on(Thread& thread) {
  constexpr uint64_t kShortestTurnNs = 25'000;
  return ran_ns(thread) - thread.ran_ns_at_visit > kShortestTurnNs;
}

}  // namespace

Visits::Visits(const Plan& plan, Recorder& recorder, Stops& stops, Observer& observer,
               Disturbance& disturbance, Promptness& promptness)
    : plan_(plan),
      recorder_(recorder),
      stops_(stops),
      observer_(observer),
      disturbance_(disturbance),
      promptness_(promptness) {}

// By their past alone. If only those that are running now were put off, some would be asleep by
// the time of the visit, and none the other way round, so sleep would be counted too often.
void Visits::choose(Round round, std::span<Thread* const> active, std::vector<Thread*>& rest) {
  round_ = round;
  const auto candidate = [&](const Thread* thread) {
    return plan_.on_cpu && thread->skid.prone() && thread->cpu >= 0 && !thread->spared &&
           thread->selected && thread->life.may_interrupt();
  };
  busy_by_cpu_.clear();
  for (const Thread* thread : active) {
    if (!candidate(thread)) continue;
    busy_by_cpu_.resize(std::max<size_t>(busy_by_cpu_.size(), thread->cpu + 1));
    busy_by_cpu_[thread->cpu] += thread->busy;
  }
  rest.clear();
  to_visit_.clear();
  for (Thread* thread : active) {
    const bool visit = candidate(thread) && busy_by_cpu_[thread->cpu] >= kWorthAVisit;
    (visit ? to_visit_ : rest).push_back(thread);
  }
}

// Our arrival on a CPU skids as an interrupt does. Until the thread that it took off has run
// again, it waits where we put it, most likely at a call.
Thread* Visits::find_ousted(int cpu) {
  for (Thread* thread : to_visit_) {
    if (thread->cpu != cpu) continue;
    const uint64_t before = std::exchange(thread->ran_ns_at_visit, ran_ns(*thread));
    if (thread->ran_ns_at_visit != before) return thread;
  }
  return nullptr;
}

void Visits::nap_here() {
  nap(Duration(std::uniform_int_distribution(60'000, 120'000)(random_)));
  disturbance_.add(kVisitCost);
}

// A thread that sleeps for microseconds is woken while we hold its CPU, and seems never to sleep.
// But unless it has to queue anyway, it was running only if we preempted it.
bool Visits::tells_sleep(const Thread& thread) const { return plan_.states && !thread.crowded(); }

void Visits::observe_local(Thread& thread, const Stat* stat) {
  if (tells_sleep(thread)) told_.push_back(&thread);
  if (!observer_.observe(thread, round_, stat)) return;
  thread.stop_is_local = true;
  thread.woke_meanwhile =
      tells_sleep(thread) && thread.preemptions && thread.preemptions == thread.read_preemptions();
  disturbance_.displace(thread);
}

// Our own timer has just taken this CPU, at a moment that no thread on it had a say in.
void Visits::observe_here(bool arrived, const Thread* ousted) {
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

  if (disturbance_.displaced() > 1 || jostled != nullptr) stops_.hold();
  disturbance_.await_displaced();
  if (jostled != nullptr) {
    // With the others held, the turn is its own, unless another program takes it.
    nap_here();
    if (!has_moved_on(*jostled) && jostled->always_busy()) {
      jostled->jostled = jostled->read_progress();
    }
    observe_local(*jostled, nullptr);
    disturbance_.await_displaced();
  }
  stops_.release();
  for (Thread* thread : told_) thread->preemptions = thread->read_preemptions();
  told_.clear();
}

void Visits::visit(int cpu) {
  const auto is_there = [&](const Thread* thread) { return thread->cpu == cpu; };
  const Time started = Clock::now();
  for (Thread* thread : to_visit_) {
    if (!is_there(thread)) continue;
    if (thread->state == State::Running && !thread->crowded()) recorder_.warm_up(*thread);
    thread->ran_ns_at_visit = ran_ns(*thread);
  }
  if (!stops_.pin().move_to(cpu)) {
    std::ranges::copy_if(to_visit_, std::back_inserter(unreached_), is_there);
    std::erase_if(to_visit_, is_there);
    return;
  }
  promptness_.note_delay(Clock::now() - started);
  // Our arrival may have been at a call. The nap is what makes the moment fair.
  const Thread* ousted = find_ousted(cpu);
  for (Thread* thread : to_visit_) {
    if (is_there(thread) && tells_sleep(*thread)) thread->preemptions = thread->read_preemptions();
  }
  nap_here();
  observe_here(true, ousted);
}

std::span<Thread* const> Visits::tour() {
  unreached_.clear();
  // A thread may move to another CPU as we arrive, and be followed.
  for (size_t visits = 2 * to_visit_.size() + 4; visits > 0 && !to_visit_.empty(); --visits) {
    stops_.serve();
    visit(to_visit_.front()->cpu);
  }
  stops_.pin().release();
  unreached_.insert(unreached_.end(), to_visit_.begin(), to_visit_.end());
  return unreached_;
}

}  // namespace stacksnap
