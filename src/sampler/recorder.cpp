#include "sampler/recorder.h"

#include "waits/clues.h"

namespace stacksnap {
namespace {

constexpr size_t kWakeBytes = 512 << 10;
constexpr size_t kCapturesInBatch = 128;

CpuTimes times_of(const Activity& activity) {
  return {Duration(activity.schedstat().ran_ns), Duration(activity.schedstat().queued_ns)};
}

}  // namespace

void Recorder::reuse(const Thread& thread, Round round) {
  borrow(thread, round, activities_[thread].state(), false);
}

void Recorder::hold(HeldThreads threads) {
  channel_.charge(bytes_in(threads));
  // They take no memory, so the worker is woken only before they would fill the queue.
  bytes_since_wake_ += bytes_in(threads) / 16;
  held_.push_back(std::move(threads));
}

void Recorder::borrow(const Thread& thread, Round round, State state, bool on_cpu) {
  // It must not overtake its snapshot.
  const bool behind = !lock_waiters_.empty() && lock_waiters_.back().serial == thread.serial;
  if (!wanted(state)) return;
  (behind ? lock_waiters_ : samples_)
      .push_back(
          {thread.slot, state, false, on_cpu, thread.serial, round, times_of(activities_[thread])});
}

void Recorder::record(Thread& thread, Look look, std::unique_ptr<Capture> capture,
                      std::span<const Round> rounds, Duration pause) {
  look.has_snapshot = !rounds.empty() && needs_stack(look.state);
  if (!look.has_snapshot || !capture->reusable) look.holds_while.reset();
  activities_[thread].saw(look);
  if (look.has_snapshot) add(thread, std::move(capture), rounds, pause, false);
}

void Recorder::record_running(Thread& thread, std::unique_ptr<Capture> capture,
                              std::span<const Round> rounds) {
  add(thread, std::move(capture), rounds, {}, true);
}

void Recorder::add(Thread& thread, std::unique_ptr<Capture> capture, std::span<const Round> rounds,
                   Duration pause, bool on_cpu) {
  const State state = on_cpu ? State::Running : activities_[thread].state();
  // A short copy needs its hint soon, and a new module may have to be read from the live process.
  const Snapshot& snapshot = capture->snapshot;
  const uint64_t space = snapshot.space ? snapshot.space->serial : 0;
  wakes_worker_ = wakes_worker_ || snapshot.in_heap || snapshot.is_away || space > newest_space_ ||
                  capture->late_space;
  newest_space_ = std::max(newest_space_, space);
  const WaitClues* clues = capture->clues.get();
  const bool waits_for_lock = plan_.deadlocks && clues != nullptr && clues->may_have_holder();
  wakes_wait_stage_ =
      wakes_wait_stage_ || (clues != nullptr && (plan_.deadlocks || clues->names_socket()));

  size_t copied = 0;
  for (const StackCopy& copy : snapshot.stacks) copied += copy.bytes.size();
  const bool provisional = plan_.retake && snapshot.sight != Sight::Perf &&
                           (snapshot.partial || snapshot.is_away) && rounds.size() == 1 &&
                           copied < kLargestCopy;
  provisional_ += provisional ? 1 : 0;
  const bool kept_back = waits_for_lock && in_round_;
  const size_t bytes = bytes_in(*capture);
  channel_.charge(bytes);
  bytes_since_wake_ += bytes;
  lock_waiter_bytes_ += kept_back ? bytes : 0;
  (kept_back ? lock_waiters_ : samples_)
      .push_back({thread.slot, state, provisional, on_cpu, thread.serial, rounds.front(),
                  times_of(activities_[thread]), pause, std::move(capture)});
  for (const Round& round : rounds.subspan(1)) borrow(thread, round, state, on_cpu);
  if (++unsent_captures_ >= kCapturesInBatch || bytes_since_wake_ > kWakeBytes) send();
}

void Recorder::send() {
  Batch batch{.held = std::exchange(held_, {}),
              .counts = counts_,
              .task_listings = std::exchange(task_listings_, {}),
              .crashes = std::exchange(crashes_, {})};
  if (!in_round_) batch.survey = std::move(survey_);
  wakes_wait_stage_ = wakes_wait_stage_ || batch.survey;
  if (!samples_.empty()) batch.samples.swap(samples_);
  // The next round will be much like this one.
  if (!in_round_ && batch.samples.size() > 1) samples_.reserve(batch.samples.size());
  channel_.charge(bytes_in(batch.samples));
  bytes_since_wake_ += bytes_in(batch.samples);
  batch.wakes_worker = std::exchange(wakes_worker_, false) || bytes_since_wake_ > kWakeBytes;
  if (batch.wakes_worker) bytes_since_wake_ = 0;
  const bool urgent = std::exchange(wakes_wait_stage_, false) || batch.wakes_worker;
  channel_.entrance().put(std::move(batch), urgent);
  unsent_captures_ = 0;
}

void Recorder::send_lock_waiters() {
  wakes_wait_stage_ = wakes_wait_stage_ || !lock_waiters_.empty();
  std::ranges::move(lock_waiters_, std::back_inserter(samples_));
  lock_waiters_.clear();
  lock_waiter_bytes_ = 0;
  send();
}

void Recorder::send_for_room() {
  wakes_worker_ = true;
  // They may be what fills the queue. A deadlock across the two batches then goes unmarked.
  lock_waiter_bytes_ > kLargestCopy ? send_lock_waiters() : send();
}

void Recorder::end_round() {
  in_round_ = false;
  wakes_worker_ = wakes_worker_ || plan_.prompt;
  send_lock_waiters();
}

std::vector<Hint> Recorder::take_hints() {
  std::vector<Hint> hints = channel_.take_hints();
  provisional_ -= std::ranges::count_if(hints, &Hint::provisional);
  return hints;
}

}  // namespace stacksnap
