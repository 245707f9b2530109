#include "sampler/local_stops.h"

#include <algorithm>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A CPU is worth a visit if the threads that skid there are busy for this share of the time.
constexpr double kWorthAVisit = 0.05;

// About what our arrival and the end of the nap take from the thread that is there.
constexpr Duration kVisitCost = 30us;

// A thread that we resume may take our CPU and spoil the moment, so events wait this long.
constexpr Duration kLongestUnserved = 1ms;
constexpr Duration kLongestLocalHold = 2ms;

uint64_t ran_ns(Thread& thread) { return thread.read_schedstat().value_or(Schedstat()).ran_ns; }

std::optional<uint64_t> read_preemptions(Thread& thread) {
  const auto switches = thread.read_switches();
  return switches ? std::optional(switches->forced) : std::nullopt;
}

}  // namespace

LocalStops::LocalStops(const Sampling& parts, Dispatcher& dispatcher, Observer& observer,
                       Disturbance& disturbance, Promptness& promptness)
    : Sampling(parts),
      dispatcher_(dispatcher),
      observer_(observer),
      disturbance_(disturbance),
      promptness_(promptness) {}

// By their past alone. If only those that are running now were put off, some would be asleep by
// the time of the visit, and none the other way round, so sleep would be counted too often.
void LocalStops::choose(Round round, std::span<Thread* const> due, std::vector<Thread*>& rest) {
  round_ = round;
  const auto candidate = [&](const Thread& thread) {
    return plan.on_cpu && thread.process.attachment != Attachment::Never && thread.cpu() >= 0 &&
           thread.selected() && thread.alive() && dispatcher_.skid(thread).prone() &&
           tracees.life(thread).may_interrupt() && !stops.repairs().is_left_alone(thread);
  };
  busy_by_cpu_.clear();
  for (const Thread* thread : due) {
    if (!candidate(*thread)) continue;
    busy_by_cpu_.resize(std::max<size_t>(busy_by_cpu_.size(), thread->cpu() + 1));
    busy_by_cpu_[thread->cpu()] += activities[*thread].busy();
  }
  rest.clear();
  to_visit_.clear();
  for (Thread* thread : due) {
    const auto cpu = static_cast<size_t>(thread->cpu());
    const bool worth_it = cpu < busy_by_cpu_.size() && busy_by_cpu_[cpu] >= kWorthAVisit;
    (worth_it && candidate(*thread) ? to_visit_ : rest).push_back(thread);
  }
}

// Our arrival on a CPU skids as an interrupt does. Until the thread that it took off has run
// again, it waits where we put it, most likely at a call.
Thread* LocalStops::find_preempted(int cpu) {
  for (Thread* thread : to_visit_) {
    if (thread->cpu() != cpu) continue;
    uint64_t& at_arrival = memos_[*thread].ran_ns_at_arrival;
    const uint64_t before = std::exchange(at_arrival, ran_ns(*thread));
    if (at_arrival != before) return thread;
    dispatcher_.serve_if_due(kLongestUnserved);
  }
  return nullptr;
}

// Whether it has had a turn since our arrival that was long enough to get it out of the kernel.
bool LocalStops::has_moved_on(Thread& thread) {
  constexpr uint64_t kShortestTurnNs = 25'000;
  return ran_ns(thread) - memos_[thread].ran_ns_at_arrival > kShortestTurnNs;
}

void LocalStops::nap_here() {
  nap(Duration(std::uniform_int_distribution(60'000, 120'000)(random_)));
  disturbance_.add(kVisitCost);
}

// A thread that sleeps for microseconds is woken while we hold its CPU, and seems never to sleep.
// But unless it has to queue anyway, it was running only if we preempted it.
bool LocalStops::tells_sleep(const Thread& thread) const {
  return plan.states && !activities[thread].is_contended();
}

void LocalStops::observe_local(Thread& thread, std::optional<Stat> stat) {
  const bool tells = tells_sleep(thread);
  if (tells) watched_for_sleep_.push_back(&thread);
  const std::optional<uint64_t>& preemptions = memos_[thread].preemptions;
  const bool woke = tells && preemptions && preemptions == read_preemptions(thread);
  if (observer_.observe(thread, {round_, std::move(stat), woke})) disturbance_.displace(thread);
}

void LocalStops::count_ticks(const Thread& thread, const Stat& stat) {
  const auto before = std::exchange(memos_[thread].ticks, {{stat.cpu_ticks, stat.system_ticks}});
  if (!before || !activities[thread].always_busy()) return;
  ++counts.overload.samples;
  counts.overload.samples_in_calls += dispatcher_.skid(thread).was_on_call ? 1 : 0;
  counts.overload.ticks += stat.cpu_ticks - before->first;
  counts.overload.ticks_in_kernel += stat.system_ticks - before->second;
}

// Our own timer has just taken this CPU, at a moment that no thread on it had a say in.
void LocalStops::observe_here(bool arrived, const Thread* preempted) {
  const int here = sched_getcpu();
  Thread* needs_turn = nullptr;
  std::erase_if(to_visit_, [&](Thread* thread) {
    if (arrived && thread->cpu() != here) return false;
    dispatcher_.serve_if_due(kLongestUnserved);
    const auto stat = thread->alive() ? thread->read_stat() : std::nullopt;
    if (stat && stat->cpu != here) return false;
    if (stat) count_ticks(*thread, *stat);
    const bool running = stat && stat->state() == State::Running;
    if (thread == preempted && running && !has_moved_on(*thread)) {
      needs_turn = thread;
      return true;
    }
    // One that was reused could take the CPU, and the others would stop only after we had left.
    // Their stops would then wake us from afar, which skids too.
    if (running && activities[*thread].state() == State::Running) activities[*thread].expire();
    observe_local(*thread, stat);
    return true;
  });

  if (disturbance_.displaced() > 1 || needs_turn != nullptr) stops.hold(LongestWait::Cause::Busy);
  disturbance_.await_displaced(kLongestLocalHold);
  if (needs_turn != nullptr) {
    // With the others held, the turn is its own, unless another program takes it.
    nap_here();
    Activity& activity = activities[*needs_turn];
    const bool skids = !has_moved_on(*needs_turn);
    counts.skidded += skids ? 1 : 0;
    if (skids && activity.always_busy()) {
      activity.note_preempted_by_us(needs_turn->read_schedstat());
    }
    observe_local(*needs_turn, std::nullopt);
    disturbance_.await_displaced();
  }
  stops.release();
  for (Thread* thread : std::exchange(watched_for_sleep_, {})) {
    memos_[*thread].preemptions = read_preemptions(*thread);
    dispatcher_.serve_if_due(kLongestUnserved);
  }
}

void LocalStops::visit(int cpu) {
  const auto is_there = [&](const Thread* thread) { return thread->cpu() == cpu; };
  const Time started = Clock::now();
  for (Thread* thread : to_visit_) {
    if (!is_there(thread)) continue;
    dispatcher_.serve_if_due(kLongestUnserved);
    const Activity& activity = activities[*thread];
    if (activity.state() == State::Running && !activity.is_contended()) capturer.warm_up(*thread);
    memos_[*thread].ran_ns_at_arrival = ran_ns(*thread);
  }
  if (!pin_.move_to(cpu)) {
    std::ranges::copy_if(to_visit_, std::back_inserter(unreached_), is_there);
    std::erase_if(to_visit_, is_there);
    return;
  }
  promptness_.note_delay(Clock::now() - started);
  // Our arrival may have been at a call. The nap is what makes the moment fair.
  const Thread* preempted = find_preempted(cpu);
  for (Thread* thread : to_visit_) {
    if (!is_there(thread) || !tells_sleep(*thread)) continue;
    memos_[*thread].preemptions = read_preemptions(*thread);
    dispatcher_.serve_if_due(kLongestUnserved);
  }
  nap_here();
  observe_here(true, preempted);
}

std::span<Thread* const> LocalStops::tour() {
  unreached_.clear();
  // A thread may move to another CPU as we arrive, and be followed.
  for (size_t visits = 2 * to_visit_.size() + 4; visits > 0 && !to_visit_.empty(); --visits) {
    dispatcher_.serve();
    visit(to_visit_.front()->cpu());
  }
  pin_.release();
  unreached_.insert(unreached_.end(), to_visit_.begin(), to_visit_.end());
  return unreached_;
}

}  // namespace stacksnap
