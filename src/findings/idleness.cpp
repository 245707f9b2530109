#include "findings/idleness.h"

#include <algorithm>

namespace stacksnap {
namespace {

constexpr uint64_t kRoundsUntilEnded = 256;

// The ways in which a goroutine or an asyncio task may wait for work, each with the call that a
// thread would make for it.
constexpr std::pair<std::string_view, std::string_view> kTaskWaits[] = {
    {"sleep", "nanosleep"},      {"select", "futex"},         {"select (no cases)", "pause"},
    {"chan receive", "futex"},   {"sync.Cond.Wait", "futex"}, {"Queue.get", "futex"},
    {"Condition.wait", "futex"}, {"Event.wait", "futex"},     {"Server.serve_forever", "accept"}};

bool is_idle_task(const Stacks& stacks, const Sample& sample) {
  const SampleOrigin& origin = *sample.origin;
  if (origin.is_runtimes_own) return true;
  const std::string& way =
      origin.wait ? origin.wait->call : stacks.frame(stacks.leaf(sample.stack)).name;
  const CallPath path = call_path(stacks, sample.stack);
  if (way == "IO wait") {
    return std::ranges::any_of(path.frames,
                               [](const Frame* frame) { return frame->name.ends_with(".Accept"); });
  }
  return std::ranges::any_of(kTaskWaits, [&](const auto& known) {
    return known.first == way &&
           judge(path, State::Sleeping, Wait{.call = std::string(known.second)}).doing ==
               Doing::Idle;
  });
}

}  // namespace

bool Idleness::is_idle(const Sample& sample) {
  if (sample.origin->is_task) return is_idle_task(stacks_, sample);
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
