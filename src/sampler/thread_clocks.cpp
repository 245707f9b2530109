#include "sampler/thread_clocks.h"

#include "core/error.h"

namespace stacksnap {

using namespace std::chrono_literals;

bool ThreadClocks::count(Thread& thread, Round round) {
  constexpr size_t kMostEvents = 64;
  if (is_forbidden_ || !plan.on_cpu || thread.process.attachment == Attachment::Never ||
      tracees.life(thread).owed() > 0 || !thread.read_stat() || thread.is_dying() ||
      thread.in_kernel() || !PerfEvents::may_ask() ||
      (events_.size() == kMostEvents && !events_.contains(thread.generation()))) {
    return false;
  }
  Event& event = events_[thread.generation()];
  if (!event.opened.valid()) {
    event.tid = thread.tid();
    // The machine's first such event takes the kernel many milliseconds.
    event.opened = run_in_background(
        [tid = event.tid, period = Duration(static_cast<int64_t>(0.47e9 / plan.frequency))] {
          return PerfEvents::of_thread(tid, std::clamp<Duration>(period, 500us, 4700us));
        });
  }
  event.needed_at = Clock::now();
  if (event.owed.empty()) event.owed_since = event.needed_at;
  event.owed.push_back(round);
  activities[thread].saw({State::Running});
  pay(thread, event, false);
  return true;
}

void ThreadClocks::pay(Thread& thread, Event& event, bool in_haste) {
  const bool is_open = is_done(event.opened);
  PerfEvents* const clock = is_open ? event.opened.get().get() : nullptr;
  // A refusal may also mean that the thread has just ended.
  is_forbidden_ = is_forbidden_ || (is_open && clock == nullptr && thread.read_schedstat());
  bool is_new = false;
  if (clock != nullptr) {
    const std::vector<PerfRecord>& records = clock->take(Clock::now());
    const auto newest = std::find_if(records.rbegin(), records.rend(), [](const auto& record) {
      return record.kind == PerfRecord::Kind::Sample;
    });
    is_new = newest != records.rend();
    if (is_new) event.last = clock->sample(*newest);
    clock->release();
  }
  const bool may_come =
      (!is_open || clock != nullptr) && !in_haste && Clock::now() - event.owed_since < kLongestOwed;
  if (!event.last && may_come) return;

  auto capture = std::make_unique<Capture>(Capture{event.last.value_or(Snapshot())});
  if (capture->snapshot.sight != Sight::Perf || !capturer.complete(thread, *capture, false)) {
    capture = capturer.unseen(thread, Sight::Running);
  } else {
    (clock->sees_kernel() ? counts.borrowed : counts.user_time_only) +=
        event.owed.size() - (is_new && clock->sees_kernel() ? 1 : 0);
  }
  recorder.record(thread, {State::Running}, std::move(capture), std::exchange(event.owed, {}));
  activities[thread].expire();
}

bool ThreadClocks::wind_down(bool in_haste) {
  bool owes = false;
  for (auto next = events_.begin(); next != events_.end();) {
    auto& [generation, event] = *next;
    Thread* const thread = roster.find(event.tid);
    const bool lives = thread != nullptr && thread->generation() == generation;
    if (lives && !event.owed.empty()) pay(*thread, event, in_haste || thread->ended());
    counts.lost_exited += lives ? 0 : event.owed.size();
    owes = owes || (lives && !event.owed.empty());
    next = lives && Clock::now() - event.needed_at < 1s ? std::next(next) : events_.erase(next);
  }
  return owes;
}

}  // namespace stacksnap
