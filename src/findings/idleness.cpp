#include "findings/idleness.h"

#include <algorithm>

namespace stacksnap {
namespace {

constexpr uint64_t kRoundsUntilEnded = 256;

}  // namespace

bool Idleness::is_idle(const Sample& sample) {
  if (sample.origin->task) {
    return sample.origin->is_runtimes_own ||
           places_[places_.locate(sample)].judgement.doing == Doing::Idle;
  }
  if (sample.round.number > swept_at_ + kRoundsUntilEnded) forget_ended(sample.round.number);
  const Identity& who = sample.origin->identity;
  const PlaceId place = places_.locate(sample);
  Latest& latest = processes_[who.pid][who.tid];
  const bool woke = latest.round != 0 && sample.cpu.ran > latest.ran;
  if (woke || latest.round == 0 || place != latest.place)
    homes_.learn(who.pid, who.tid, place, woke);
  latest = {sample.round.number, sample.cpu.ran, place};
  return homes_.doing(who.pid, place) == Doing::Idle;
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
