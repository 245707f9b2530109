#include "profile/window.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace stacksnap {

void Window::add(const Sample& sample) {
  const std::optional<Throttling> cgroup = std::exchange(cgroup_, std::nullopt);
  if (sample.in_base) return holds_back() ? keep(sample, cgroup) : pass(sample, nullptr);
  if (sample.origin == nullptr) {
    throw UsageError(
        std::string(options_.last ? "--last" : "--between") +
        " needs the time of each sample, and folded text has none; record with -o FILE.jsonl");
  }
  if (std::exchange(recording_, sample.origin->recording) != sample.origin->recording) close();
  const Duration time = sample.round.unix_time;
  if (!start_) begin(time);
  newest_ = std::max(newest_, time);
  // A thread that was slow to stop can bring a round from before the first that was seen.
  const Duration at = std::max(time - *start_, Duration());
  is_open_ = at >= options_.from.value_or(Duration()) && at < options_.to.value_or(Duration::max());
  if (!is_open_) return;
  if (!holds_back()) return pass(sample, cgroup ? &*cgroup : nullptr);
  drop_before(time - *options_.last);
  keep(sample, cgroup);
}

void Window::add_survey(const std::shared_ptr<const Survey>& survey) {
  if (!is_open_) return;
  if (!holds_back()) return pass_survey_(survey);
  if (!rounds_.empty()) rounds_.rbegin()->second.survey = survey;
}

void Window::keep(const Sample& sample, const std::optional<Throttling>& cgroup) {
  std::shared_ptr<const SampleOrigin> origin;
  if (sample.origin != nullptr) {
    auto& latest = origins_[sample.origin->identity.tid];
    if (!latest || *latest != *sample.origin) {
      latest = std::make_shared<const SampleOrigin>(*sample.origin);
    }
    origin = latest;
  }
  auto& rounds = sample.in_base ? base_ : rounds_;
  const auto [entry, added] = rounds.try_emplace(sample.round.number);
  if (added && entry != rounds.begin()) std::prev(entry)->second.samples.shrink_to_fit();
  KeptRound& round = entry->second;
  round.unix_time = sample.round.unix_time;
  if (cgroup) round.cgroups[round.samples.size()] = *cgroup;
  round.samples.push_back(
      {std::move(origin), sample.cpu, sample.count, sample.stack, sample.idle, sample.queued});
}

void Window::drop_before(Duration unix_time) {
  constexpr uint64_t kRoundsPerSweep = 256;
  while (!rounds_.empty() && rounds_.begin()->second.unix_time < unix_time) {
    if (rounds_.extract(rounds_.begin()).key() % kRoundsPerSweep != 0) continue;
    std::erase_if(origins_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
}

void Window::pass(const Sample& sample, const Throttling* cgroup) {
  if (!sample.in_base) {
    const uint64_t round = sample.round.number;
    const auto [first, last] = passed_.value_or(std::pair(round, round));
    passed_ = {std::min(first, round), std::max(last, round)};
    closed_.samples += sample.origin->task ? 0 : sample.count;
  }
  pass_(sample, cgroup);
}

// From the start of this recording.
std::pair<Duration, Duration> Window::bounds(Duration lasted) const {
  lasted = std::max(lasted, newest_ - *start_);
  const Duration to = std::min(options_.to.value_or(lasted), lasted);
  return {std::clamp(options_.from.value_or(Duration()),
                     to - std::min(options_.last.value_or(to), to), to),
          to};
}

void Window::close(Duration lasted) {
  if (start_ && holds_back() && bounds(lasted).first > Duration()) {
    drop_before(*start_ + bounds(lasted).first);
  }
  for (auto* rounds : {&base_, &rounds_}) {
    for (const auto& [number, round] : std::exchange(*rounds, {})) {
      for (size_t i = 0; i < round.samples.size(); ++i) {
        const Kept& kept = round.samples[i];
        const auto cgroup = round.cgroups.find(i);
        pass({.stack = kept.stack,
              .count = kept.count,
              .origin = kept.origin.get(),
              .round = {number, round.unix_time},
              .cpu = kept.cpu,
              .idle = kept.idle,
              .in_base = rounds == &base_,
              .queued = kept.queued},
             cgroup != round.cgroups.end() ? &cgroup->second : nullptr);
      }
      if (round.survey) pass_survey_(round.survey);
    }
  }
  closed_ = extent(lasted);
  if (start_) longest_ = std::max({longest_, lasted, newest_ - *start_});
  origins_.clear();
  start_.reset();
  passed_.reset();
}

Window::Extent Window::extent(Duration lasted) const {
  Extent all = closed_;
  if (!start_) return all;
  const auto [from, to] = bounds(lasted);
  if (all.rounds == 0) all.started = *start_ + from;
  all.elapsed += to - from;
  if (passed_) all.rounds += passed_->second - passed_->first + 1;
  return all;
}

void Window::carry_over(const Stacks& old, Stacks& fresh) {
  std::vector<StackId> moved(old.size(), kEmptyStack);
  const auto move = [&](StackId stack) {
    std::vector<StackId> due;
    for (; stack != kEmptyStack && moved[stack] == kEmptyStack; stack = old.parent(stack)) {
      due.push_back(stack);
    }
    for (auto id = due.rbegin(); id != due.rend(); ++id) {
      moved[*id] = fresh.push(moved[old.parent(*id)], fresh.intern(old.frame(old.leaf(*id))));
    }
  };
  for (auto* rounds : {&base_, &rounds_}) {
    for (auto& [number, round] : *rounds) {
      for (Kept& kept : round.samples) {
        move(kept.stack);
        kept.stack = moved[kept.stack];
      }
    }
  }
}

}  // namespace stacksnap
