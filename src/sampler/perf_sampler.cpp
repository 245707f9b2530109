#include "sampler/perf_sampler.h"

#include <algorithm>

namespace stacksnap {

using namespace std::chrono_literals;
using Kind = PerfRecord::Kind;

PerfSampler::PerfSampler(const Sampling& parts)
    : Sampling(parts), events_(plan.kernel), lineage_(parts, events_) {}

void PerfSampler::keep_in_step(Schedule& schedule) {
  if (schedule.in_step() && step_ != 0ns) return;
  step_ = schedule.draw_step(Clock::now());
  events_.set_period(step_);
  // A round must find the samples written, and must not be in them itself.
  schedule.keep_step(Clock::now() + std::min<Duration>(50us, step_ / 4), step_);
}

void PerfSampler::note_running(Thread& thread) {
  memos_[thread].has_sleep_stack |= activities[thread].last_look().has_snapshot;
  activities[thread].saw({State::Running});
  activities.activate(thread);
  activities.set_takes_turns(thread, false);
}

void PerfSampler::count(Thread& thread, const PerfRecord& record) {
  Memo& memo = memos_[thread];
  memo.counted_in = round_.number;
  note_running(thread);
  if (const auto progress = plan.waits ? thread.read_progress() : std::nullopt) {
    activities[thread].note_progress(*progress, Clock::now());
  }
  if (!plan.on_cpu) return;

  auto capture = std::make_unique<Capture>(Capture{events_.sample(record)});
  lineage_.complete(thread, *capture, record.time);
  std::vector<Round> rounds = tracees.life(thread).settle();
  counts.borrowed += rounds.size();
  rounds.push_back(round_);
  recorder.record_running(thread, std::move(capture), rounds);
  memo.has_run_stack = true;
}

void PerfSampler::take(Round round, Time moment, const std::function<bool(Thread&)>& admit) {
  if (admit) round_ = round;
  for (const PerfRecord& record : events_.take(moment)) {
    Thread* const thread = roster.find(record.tid);
    if (record.kind == Kind::Lost) {
      counts.records_lost += events_.lost(record);
      has_lost_ = true;
    } else if (record.kind != Kind::Sample) {
      if (record.kind == Kind::Exit && thread != nullptr) settle(*thread);
      lineage_.note(record);
    } else if (admit && thread != nullptr && record.time > moment - step_ &&
               !has_counted(*thread) && admit(*thread)) {
      count(*thread, record);
    }
  }
  events_.release();
  activities.admit_arrivals();
}

// Returns whether it has slept since this was last asked.
bool PerfSampler::judge_switches(Thread& thread) {
  // So many show its habit, which is then taken to hold for a while.
  constexpr uint64_t kHabit = 16;
  Memo& memo = memos_[thread];
  const uint64_t turns = activities[thread].progress().turns;
  const uint64_t new_turns = turns - std::exchange(memo.turns, turns);
  if (new_turns == 0 && memo.read_in != 0) return false;
  if (new_turns < kHabit / 2 || memo.lately.all() < kHabit ||
      round_.number > memo.read_in + kHabit) {
    const Switches now = thread.read_switches().value_or(memo.switches);
    memo.lately = {now.voluntary - memo.switches.voluntary, now.forced - memo.switches.forced};
    memo.switches = now;
    memo.read_in = round_.number;
  }
  if (memo.lately.all() > 0)
    memo.after_sleep = random_() % memo.lately.all() < memo.lately.voluntary;
  return memo.lately.voluntary > 0;
}

// The scheduler has its total time in the run queue, which the rounds that we count there follow.
bool PerfSampler::was_queued(Thread& thread) {
  Memo& memo = memos_[thread];
  const bool has_slept = judge_switches(thread);
  const auto period = static_cast<int64_t>(1e9 / plan.frequency);
  const auto queued = static_cast<int64_t>(activities[thread].progress().queued_ns);
  const int64_t counted = std::clamp(memo.queued_counted_ns.value_or(queued - period / 2),
                                     queued - 8 * period, queued + 8 * period);
  const bool in_queue = !has_slept || counted < queued;
  memo.queued_counted_ns = counted + (in_queue ? period : 0);
  return in_queue;
}

// Nothing shows its stack, but it is one of two kinds: where it sleeps, or where it was preempted.
// The last that was seen of that kind stands in.
void PerfSampler::count_off_cpu(Thread& thread, Round round) {
  Memo& memo = memos_[thread];
  note_running(thread);
  Life& life = tracees.life(thread);
  const State state = was_queued(thread) ? State::Running : State::Sleeping;
  if (!recorder.wanted(state)) return;
  const bool at_sleep = memo.has_sleep_stack && (memo.after_sleep || state != State::Running);
  if (events_.was_full() || life.owed() > 0 || !(at_sleep || memo.has_run_stack)) {
    life.owe(round);
    // Its sample may be among those that were lost. Nor do findings wait for long.
    if (events_.was_full() || static_cast<double>(life.owed()) > 0.4 * plan.frequency)
      settle(thread);
    return;
  }
  ++counts.borrowed;
  recorder.borrow(thread, round, at_sleep ? state : State::Running, !at_sleep);
}

void PerfSampler::settle(Thread& thread) {
  const std::vector<Round> rounds = tracees.life(thread).settle();
  if (rounds.empty() || !plan.on_cpu) return;
  auto capture = std::make_unique<Capture>(Capture{{.sight = Sight::Running}});
  lineage_.describe(thread, *capture);
  recorder.record_running(thread, std::move(capture), rounds);
  memos_[thread].has_run_stack = false;
}

void PerfSampler::settle_all() {
  for (Thread* thread : activities.active()) settle(*thread);
}

}  // namespace stacksnap
