#include "sampler/idle_watch.h"

#include <algorithm>

namespace stacksnap {
namespace {

// For each round, about so many threads are looked at by turns, or added up by the kernel for the
// clock. But either stands for at most 4 rounds and 40 ms, well below the shortest stall.
constexpr size_t kLooksInRound = 256;
constexpr size_t kSummedInRound = 4096;
constexpr double kMostRoundsHeld = 4;
constexpr double kMostSecondsHeld = 0.04;

// A thread that leaves the turns loses the rounds before its first look. So it leaves once those
// are a small part of its run.
constexpr int kWakesUntilActive = 12;

}  // namespace

int64_t IdleWatch::known_ns(const Process& process, bool read) {
  uint64_t sum = 0;
  for (size_t i = 0; i < activities_.active().size(); ++i) {
    Thread& thread = *activities_.active()[i];
    if (&thread.process != &process || thread.ended()) continue;
    if (read) thread.read_progress();
    sum += thread.ran_ns();
    dispatcher_.serve_if_due(std::chrono::milliseconds(1));
  }
  return static_cast<int64_t>(sum + activities_.totals(process).idle_ran_ns);
}

// Times that were read before the clock leave too much of it, and those read after it too little.
bool IdleWatch::has_slept(const Process& process, Crowd& crowd) {
  const int64_t before = known_ns(process, crowd.most != crowd.least);
  const auto clock = static_cast<int64_t>(process_ran_ns(process.pid).value_or(0));
  // Where the threads have no times, the clock cannot be held against them.
  if (clock == 0 || before == 0) return false;
  if (crowd.most == crowd.least && clock - before == crowd.least) return true;
  const int64_t least = clock - known_ns(process, true);
  const bool slept = crowd.most && least <= *crowd.most;
  crowd.most = slept ? std::min(*crowd.most, clock - before) : clock - before;
  crowd.least = slept ? std::max(crowd.least, least) : least;
  return slept;
}

void IdleWatch::stir(Crowd& crowd) const {
  if (std::exchange(crowd.stirred_in, round_) == round_) return;
  const Time before = std::exchange(crowd.stirred_at, Clock::now());
  crowd.by_turns = crowd.by_turns || crowd.stirred_at - before < kIdleAfter;
}

IdleWatch::Pace IdleWatch::pace(Process& process, Round round) {
  Crowd& crowd = crowds_[process];
  const size_t idle = activities_.totals(process).crowd;
  const size_t active = process.threads.size() - activities_.totals(process).idle_threads;
  // Otherwise a look at each costs little more than the clock and its reads do.
  if (idle < kLeastCrowd || idle < 3 * active) {
    crowd = {};
    return {};
  }
  round_ = round.number;
  activities_.totals(process).is_pool = crowd.wakes > 4 * kKeptActive;
  const bool stirred_lately = Clock::now() - crowd.stirred_at < kIdleAfter;
  const auto stride_for = [&](size_t in_a_round) {
    const double most = std::clamp(plan_.frequency * kMostSecondsHeld, 1.0, kMostRoundsHeld);
    return std::min(1 + (idle - 1) / in_a_round, static_cast<size_t>(most));
  };
  if (crowd.by_turns && stirred_lately) return {stride_for(kLooksInRound), true};
  if (crowd.by_turns) crowd = {};
  const bool trusted = crowd.most.has_value();
  const bool asks = !trusted || round.number % stride_for(kSummedInRound) == 0;
  if (!asks || has_slept(process, crowd)) {
    // A state can change with no run, and a brief run can hide between loose bounds.
    const bool is_sure = crowd.most == crowd.least && !plan_.states;
    return {.stride = is_sure ? UINT64_MAX : 2 * rounds_in_a_second(), .late = true};
  }
  if (trusted) stir(crowd);
  return {.late = trusted};
}

void IdleWatch::prepare(Thread& thread) {
  if (!thread.selected() || std::exchange(wakers_[thread].prepared, true)) return;
  thread.read_whereabouts();
  thread.read_stat();
}

bool IdleWatch::note_wake(const Thread& thread, const Pace& pace) {
  Crowd& crowd = crowds_[thread.process];
  stir(crowd);
  // Its run is among the known times from now on, so the bounds no longer hold.
  crowd.most.reset();
  if (!pace.by_turns) return false;
  Waker& waker = wakers_[thread];
  waker.times = crowd.stirred_at - waker.woke_at < kIdleAfter ? waker.times + 1 : 1;
  waker.woke_at = crowd.stirred_at;
  // If only a few are stirring, they become active as soon as their work is done.
  const bool is_among_few =
      activities_[thread].state() != State::Running && ++crowd.wakes <= kKeptActive;
  return pace.stride > 1 && !is_among_few && waker.times < kWakesUntilActive;
}

}  // namespace stacksnap
