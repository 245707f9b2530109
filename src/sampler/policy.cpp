#include "sampler/policy.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQuietAfter = 2s;
// With fewer quiet threads, a look at each costs little more than the clock does.
constexpr size_t kFewestForClock = 32;
// So many threads stay active however long they rest, so that their next wake is seen in time.
constexpr size_t kKeptActive = 16;
// A thread that leaves the turns loses the rounds before its first look. So it leaves once those
// are a small part of its run.
constexpr int kWakesUntilActive = 12;

// In a round, about so many quiet threads are looked at, or added up by the kernel for the clock.
constexpr size_t kLooksInRound = 128;
constexpr size_t kSummedInRound = 4096;
// For that, a look stands for no longer than this, which is less than the shortest stall.
constexpr double kLongestStride = 8;
constexpr double kMostSecondsHeld = 0.08;
// But the cost has a ceiling first.
constexpr double kMostLooksASecond = 40'000;

constexpr double kShareOfTime = 0.2;
constexpr Duration kShortestLimit = 2ms;
constexpr size_t kFewestLooks = 8;

bool has_turn(const History& thread, uint64_t round, uint64_t stride) {
  return stride == 1 || (stride != UINT64_MAX && (round + thread.phase) % stride == 0);
}

}  // namespace

Budget::Budget(double frequency)
    : limit_(std::max(kShortestLimit,
                      Duration(static_cast<int64_t>(kShareOfTime * 1e9 / frequency)))) {}

// It changes slowly, lest the stride follow what the threads do, or one delay of our own.
void Budget::note(size_t looks, Duration took) {
  if (looks == 0) return;
  const Duration each = took / looks;
  cost_ = cost_ == 0ns ? std::min<Duration>(each, 20us)
                       : cost_ + (std::min(each, 3 * cost_) - cost_) / 16;
}

uint64_t Budget::stride(size_t active_threads) {
  const auto threads = static_cast<double>(active_threads);
  const double needed =
      std::min(threads * seconds(cost_) / seconds(limit_), threads / kFewestLooks);
  const auto now = static_cast<double>(stride_);
  if (needed > 1.1 * now || needed < 0.7 * (now - 1)) {
    stride_ = static_cast<uint64_t>(std::max(1.0, std::ceil(needed)));
  }
  return stride_;
}

uint64_t Policy::stride_for(size_t in_a_round) const {
  const double most = std::clamp(now_.frequency * kMostSecondsHeld, 1.0, kLongestStride);
  return std::min(1 + (now_.quiet - 1) / in_a_round, static_cast<size_t>(most));
}

uint64_t Policy::sweep_stride() const {
  return static_cast<uint64_t>(now_.frequency * seconds(kQuietAfter)) + 1;
}

void Policy::begin_round(const Situation& situation) {
  now_ = situation;
  const Mode before = mode_;
  const bool keeps_waking =
      now_.now - (before == Mode::Turns ? woke_at_ : woke_before_) < kQuietAfter;
  mode_ = now_.quiet < kFewestForClock                   ? Mode::Each
          : keeps_waking || now_.quiet < 3 * now_.active ? Mode::Turns
                                                         : Mode::ByClock;
  trusted_clock_ = mode_ == Mode::ByClock && before == Mode::ByClock;
  if (!trusted_clock_) quiet_stride_ = 1;
  if (mode_ != Mode::Turns) return;
  const double looks = static_cast<double>(now_.quiet) * std::min(now_.frequency, 100.0);
  quiet_stride_ =
      std::max(stride_for(kLooksInRound), static_cast<uint64_t>(looks / kMostLooksASecond));
}

bool Policy::asks_clock() const {
  return mode_ == Mode::ByClock &&
         (quiet_stride_ == 1 || now_.round % stride_for(kSummedInRound) == 0);
}

void Policy::note_clock(Verdict verdict) {
  // A brief run can hide between loose bounds.
  quiet_stride_ = verdict < Verdict::Slept                          ? 1
                  : verdict == Verdict::SurelySlept && !now_.sweeps ? UINT64_MAX
                                                                    : sweep_stride();
  if (verdict == Verdict::Woke) note_wake();
}

void Policy::note_wake() {
  if (woke_at_ != now_.now) woke_before_ = std::exchange(woke_at_, now_.now);
}

bool Policy::is_due(const History& thread) const {
  return thread.must_look ||
         has_turn(thread, now_.round, thread.quiet ? quiet_stride_ : now_.active_stride);
}

bool Policy::is_swept(const History& thread) const {
  return thread.must_look || has_turn(thread, now_.round, sweep_stride() / 2 + 1);
}

void Policy::note_look(History& thread, Seen seen) {
  const bool has_rested = now_.now - thread.ran_at > kQuietAfter;
  const bool never_ran = thread.ran_at == Time();
  if (seen.has_run) thread.ran_at = now_.now;
  if (!thread.quiet) {
    thread.quiet =
        seen.rests && !seen.has_run && has_rested && (never_ran || now_.active > kKeptActive);
    now_.active -= thread.quiet ? 1 : 0;
    return;
  }
  if (!seen.has_run && seen.rests) return;
  note_wake();
  thread.wakes = has_rested ? 1 : thread.wakes + 1;
  thread.quiet = mode_ == Mode::Turns && quiet_stride_ > 1 && thread.wakes < kWakesUntilActive &&
                 !(seen.rests && now_.active < kKeptActive);
  now_.active += thread.quiet ? 0 : 1;
}

}  // namespace stacksnap
