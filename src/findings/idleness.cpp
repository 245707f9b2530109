#include "findings/idleness.h"

#include <algorithm>

namespace stacksnap {

// The kernel says how long a thread has run and queued, but not which it does now. So samples count
// as running as far as its time on a CPU goes. One that has been woken waits in the call that it
// slept in, and spends next to nothing there.
bool Idleness::is_queued(Latest& latest, const Sample& sample, const ThreadPlace& place) const {
  const Duration ran = sample.cpu.ran - latest.cpu.ran;
  const Duration queued = sample.cpu.queued - latest.cpu.queued;
  if (latest.round == 0 || ran < Duration() || queued < Duration()) return false;
  if (ran + queued > Duration())
    latest.lately = {latest.lately.ran / 8 * 7 + ran, latest.lately.queued / 8 * 7 + queued};
  const Duration period = std::chrono::abs(sample.round.unix_time - latest.time);
  latest.unspent = std::min(latest.unspent + ran, 4 * period);
  if (sample.origin->state != State::Running || latest.lately.queued * 4 <= latest.lately.ran)
    return false;
  const CallKind kind =
      place.path != 0 ? kind_of_call(places_.paths().innermost(place.path).name) : CallKind::Other;
  const bool was_woken = place.path == places_[latest.slept_at].path || kind == CallKind::Sleep;
  if (was_woken || latest.unspent < period / 2) return true;
  latest.unspent -= period;
  return false;
}

void Idleness::judge(Sample& sample) {
  if (sample.origin->task) {
    sample.idle = sample.origin->is_runtimes_own ||
                  places_[places_.locate(sample)].judgement.doing == Doing::Idle;
    return;
  }
  constexpr uint64_t kRoundsUntilEnded = 256;
  if (sample.round.number > swept_at_ + kRoundsUntilEnded) forget_ended(sample.round.number);
  const Identity& who = sample.origin->identity;
  Latest& latest = processes_[who.pid][who.tid];
  const PlaceId place = sample.repeats && latest.round != 0 ? latest.place : places_.locate(sample);
  const bool woke = latest.round != 0 && sample.cpu.ran > latest.cpu.ran;
  if (woke || latest.round == 0 || place != latest.place)
    homes_.learn(who.pid, who.tid, place, woke);
  sample.idle = homes_.doing(who.pid, place) == Doing::Idle;
  sample.queued = is_queued(latest, sample, places_[place]);
  if (sample.origin->state != State::Running) latest.slept_at = place;
  std::tie(latest.round, latest.cpu, latest.time, latest.place) =
      std::tie(sample.round.number, sample.cpu, sample.round.unix_time, place);
}

void Idleness::forget_ended(uint64_t round) {
  for (auto& process : processes_) {
    std::erase_if(process.second, [&](const auto& thread) {
      const bool ended = thread.second.round < swept_at_;
      if (ended) homes_.forget(process.first, thread.first);
      return ended;
    });
  }
  std::erase_if(processes_, [](const auto& process) { return process.second.empty(); });
  swept_at_ = round;
}

}  // namespace stacksnap
