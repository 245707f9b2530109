#include "sampler/cpu_clocks.h"

#include <algorithm>

#include "waits/kernel_frames.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;
using Kind = PerfRecord::Kind;

// For the first round and after the last. Any faster, and a short delay of ours would fill a ring.
constexpr Duration kQuickStep = 2ms;
// In rounds on a CPU. With fewer, a thread that often sleeps would cost many more reads.
constexpr uint64_t kLongWork = 3;

int64_t awake_ns(const Activity& activity) {
  return static_cast<int64_t>(activity.schedstat().ran_ns + activity.schedstat().queued_ns);
}

}  // namespace

CpuClocks::CpuClocks(const Sampling& parts, Attacher& attacher)
    : Sampling(parts),
      attacher_(attacher),
      events_(plan.kernel ? PerfEvents::Wanted::KernelFrames : PerfEvents::Wanted::Samples),
      lineage_(parts, events_) {}

void CpuClocks::keep_in_step(Schedule& schedule) {
  if (schedule.in_step() && step_ != 0ns) return;
  // The first round comes about when it would without --perf.
  const bool is_first = step_ == 0ns;
  const uint64_t rounds = is_first ? 1 : Schedule::rounds_in_step(events_.cpus());
  step_ = is_first
              ? std::max(schedule.due() - Clock::now(), std::min(kQuickStep, schedule.period()))
              : schedule.draw_step(Clock::now(), rounds);
  events_.set_period(step_);
  // A round must find the samples written, and must not be in them itself.
  const Time from = Clock::now() + std::min<Duration>(100us, step_ / 4);
  counts.missed_late += schedule.keep_step(from, step_, rounds);
}

void CpuClocks::note_running(Thread& thread) {
  memos_[thread].has_sleep_stack |= activities[thread].last_look().has_snapshot;
  activities[thread].saw({State::Running});
  activities[thread].history.quiet = false;
}

void CpuClocks::count_sample(Thread& thread, const PerfRecord& record) {
  Memo& memo = memos_[thread];
  memo.streak = memo.counted_in + 1 == round_.number ? memo.streak + 1 : 1;
  memo.counted_in = round_.number;
  // Or a sleep from before long work would be counted in the middle of it, and split a stall.
  if (memo.streak == kLongWork) {
    memo.switches = thread.read_switches().value_or(memo.switches);
    memo.lately = {};
  }
  note_running(thread);
  if (const auto schedstat = plan.waits ? thread.read_schedstat() : std::nullopt) {
    activities[thread].note_schedstat(*schedstat, Clock::now());
  }
  counted_ns(thread) += period_ns_;
  if (!plan.on_cpu) return;
  counts.borrowed += tracees.life(thread).owed();
  tracees.life(thread).owe(round_);
  record_owed(thread, record);
}

void CpuClocks::record_owed(Thread& thread, const PerfRecord& record) {
  auto capture = std::make_unique<Capture>(Capture{events_.sample(record)});
  lineage_.complete(thread, *capture, record.time);
  recorder.record_running(thread, std::move(capture), tracees.life(thread).settle());
  memos_[thread].has_run_stack = true;
}

void CpuClocks::forget_stacks(Thread& thread) {
  settle(thread);
  activities[thread].saw({});
  memos_[thread].has_run_stack = memos_[thread].has_sleep_stack = false;
}

void CpuClocks::begin_round(Round round, Time moment, const Admit& admit) {
  round_ = round;
  // A first round can take long.
  if (std::exchange(is_first_round_, false)) events_.set_period(Duration(period_ns_));
  // The timer of a CPU that was idle can be late.
  take(std::min(Clock::now(), moment + step_ / 2), moment - step_, admit);
}

void CpuClocks::take(Time until, Time samples_from, const Admit& admit) {
  for (const PerfRecord& record : events_.take(until)) {
    Thread* thread = roster.find(record.tid);
    if (thread != nullptr && thread->process.pid != record.pid) thread = nullptr;
    if (record.kind == Kind::Lost) {
      counts.records_lost += events_.lost(record);
      has_lost_ = true;
    } else if (record.kind != Kind::Sample) {
      const bool ends = record.kind == Kind::Exit || record.kind == Kind::Exec;
      if (ends && thread != nullptr) forget_stacks(*thread);
      lineage_.note(record);
    } else if (thread != nullptr && record.time > samples_from && !has_counted(*thread) &&
               admit(*thread)) {
      count_sample(*thread, record);
    } else if (ends_at_ && plan.on_cpu && thread != nullptr && tracees.life(*thread).owed() > 0) {
      counts.borrowed += tracees.life(*thread).owed();
      record_owed(*thread, record);
    }
  }
  counts.throttled = counts.throttled || events_.throttled();
  events_.release();
}

// Whether the last of these switches was to sleep. Their mix is only the second best sign, since
// the wait after a preemption tends to be the longer one. But only root may read a kernel stack.
bool CpuClocks::has_woken(const Thread& thread, const Switches& lately) {
  if (lately.voluntary > 0 && lately.forced > 0) {
    const std::vector<std::string> frames = read_kernel_frames(thread.process.pid, thread.tid());
    if (!frames.empty()) return sleeps_.contains(frames);
  }
  return random_() % lately.all() < lately.voluntary;
}

// Returns whether it has slept since this was last asked.
bool CpuClocks::judge_switches(Thread& thread) {
  // So many show its habit, which is then taken to hold for a while.
  constexpr uint64_t kHabit = 16;
  Memo& memo = memos_[thread];
  const uint64_t turns = activities[thread].schedstat().turns;
  const uint64_t new_turns = turns - std::exchange(memo.turns, turns);
  if (new_turns == 0 && memo.read_in != 0) return false;
  if (new_turns < kHabit / 2 || memo.lately.all() < kHabit ||
      round_.number > memo.read_in + kHabit) {
    const Switches now = thread.read_switches().value_or(memo.switches);
    memo.lately = {now.voluntary - memo.switches.voluntary, now.forced - memo.switches.forced};
    memo.switches = now;
    memo.read_in = round_.number;
    if (memo.lately.all() > 0) memo.after_sleep = has_woken(thread, memo.lately);
  }
  return memo.lately.voluntary > 0;
}

// It starts a random part of a period ahead, so that brief times add up to their share.
int64_t& CpuClocks::counted_ns(const Thread& thread) {
  std::optional<int64_t>& counted = memos_[thread].counted_ns;
  if (!counted) {
    const int64_t already = round_.number == 1 ? awake_ns(activities[thread]) : 0;
    counted = already + static_cast<int64_t>(random_() % period_ns_);
  }
  return *counted;
}

// The scheduler has its total time awake, which the rounds that we count as running follow.
bool CpuClocks::was_queued(Thread& thread) {
  const int64_t awake = awake_ns(activities[thread]);
  int64_t& counted = counted_ns(thread);
  counted = std::clamp(counted, awake - 8 * period_ns_, awake + 8 * period_ns_);
  const bool in_queue = !judge_switches(thread) || counted < awake;
  counted += in_queue ? period_ns_ : 0;
  return in_queue;
}

// It was on no CPU at the round's moment. Nothing shows its stack, but it is one of two kinds:
// where it sleeps, or where it was preempted. The last that was seen of that kind stands in.
bool CpuClocks::count(Thread& thread, Round round) {
  Memo& memo = memos_[thread];
  note_running(thread);
  Life& life = tracees.life(thread);
  if (ends_at_) {
    life.owe(round);
    return true;
  }
  const State state = was_queued(thread) ? State::Running : State::Sleeping;
  if (!recorder.wanted(state)) return true;
  const bool at_sleep = memo.has_sleep_stack && (memo.after_sleep || state != State::Running);
  if (events_.missed_some() || life.owed() > 0 || !(at_sleep || memo.has_run_stack)) {
    memo.owes_sleep = state != State::Running && (memo.owes_sleep || life.owed() == 0);
    life.owe(round);
    // Its sample may be among those that were lost.
    if (events_.missed_some() || Duration(period_ns_ * (life.owed() - 1)) >= kLongestOwed)
      settle(thread);
  } else {
    ++counts.borrowed;
    recorder.borrow(thread, round, at_sleep ? state : State::Running, !at_sleep);
  }
  return true;
}

void CpuClocks::settle(Thread& thread) {
  const std::vector<Round> rounds = tracees.life(thread).settle();
  // Without the running ones, these were of a sleep too brief for a peek.
  counts.lost_never_stopped += plan.on_cpu ? 0 : rounds.size();
  if (rounds.empty() || !plan.on_cpu) return;
  auto capture = std::make_unique<Capture>(Capture{{.sight = Sight::Running}});
  lineage_.describe(thread, *capture);
  recorder.record_running(thread, std::move(capture), rounds);
  memos_[thread].has_run_stack = false;
}

// The peek gets the rounds that are still owed after this. It says nothing of where a thread waited
// for a CPU, but at the end, as for a dump, it is the best that there will be.
void CpuClocks::note_asleep(Thread& thread) {
  Memo& memo = memos_[thread];
  if (!plan.off_cpu || !(memo.owes_sleep || ends_at_)) settle(thread);
  counted_ns(thread);
  if (memo.read_in == 0 || memo.peeks++ % 8 != 0) return;
  auto frames = read_kernel_frames(thread.process.pid, thread.tid());
  if (thread.read_schedstat() == activities[thread].schedstat()) sleeps_.insert(std::move(frames));
}

// The records have brought them already, unless some were lost.
void CpuClocks::admit_births() {
  // To make up for that takes so long that more could be lost meanwhile.
  if (!has_lost_ || Clock::now() - made_up_at_ < 1s) return;
  made_up_at_ = Clock::now();
  has_lost_ = false;
  for (const auto& process : roster.processes()) {
    process->threads_unsure = true;
    const Program* program = process->loaded.get();
    if (!program || program->memory_is_locked() || program->memory().current()) continue;
    for (const auto& thread : process->threads) {
      if (!thread->ended()) forget_stacks(*thread);
    }
    process->loaded.reset();
  }
  if (plan.follows) attacher_.attach_descendants(started_);
}

// The rounds that it owes are in each thread's Life, where the rounds see them.
bool CpuClocks::wind_down(bool in_haste) {
  if (!ends_at_) {
    ends_at_ = Clock::now() + kLongestOwed;
    events_.set_period(kQuickStep);
  }
  catch_up(Clock::now());
  if (in_haste || Clock::now() >= *ends_at_) {
    for (const Tid tid : roster.tids()) settle(*roster.find(tid));
  }
  return false;
}

}  // namespace stacksnap
