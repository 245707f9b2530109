#include "findings/ranking.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "findings/ledger.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

constexpr size_t kMostVotes = 32;
constexpr size_t kMostThreads = 20'000;
constexpr size_t kMostFunctions = 10'000;

// The program's function that a stack's time is put down to, and the library's that it is in.
Remark charge_of(const Stacks& stacks, StackId stack, const CallPath& path, bool lines) {
  if (stack == kEmptyStack) return {"[unknown]"};
  if (path.frames.empty()) return {frame_text(stacks.frame(stacks.leaf(stack)), lines)};
  const bool calls = path.own > 0 && path.own < path.frames.size();
  return {frame_text(*path.frames[path.frames.size() - (calls ? 2 : 1)], lines),
          calls ? path.frames.back()->name : ""};
}

// The library's name for a wait says more than "futex".
Remark remark_on(const Remark& charge, const Cause& cause) {
  const bool is_bare =
      cause.on.empty() && !cause.lock() && (cause.kind == CallKind::Futex || cause.call.empty());
  return {.callee = is_bare ? charge.callee : "", .cause = cause};
}

void merge(GroupTime& into, const GroupTime& more) {
  into.threads += more.threads;
  into.counts += more.counts;
  into.active.add(more.active);
  into.idle.add(more.idle);
}

}  // namespace

void Votes::add(const Remark& remark, uint64_t samples) {
  if (samples == 0) return;
  // The weakest makes room, so that what starts late can still win.
  if (samples_.size() == kMostVotes && !samples_.contains(remark)) {
    samples_.erase(std::ranges::min_element(samples_, {}, [](auto& vote) { return vote.second; }));
  }
  samples_[remark] += samples;
}

void Votes::add(const Votes& more) {
  for (const auto& [remark, samples] : more.samples_) add(remark, samples);
}

std::pair<Remark, uint64_t> Votes::winner() const {
  if (samples_.empty()) return {};
  return *std::ranges::max_element(samples_, {}, [](auto& vote) { return vote.second; });
}

void Ranking::add(const Sample& sample) {
  tally_.add(sample);
  if (sample.origin == nullptr) return;
  const Identity& who = sample.origin->identity;
  const ThreadKey key(who.pid, who.tid);
  const Spot spot(sample.stack, places_.locate(sample), key, sample.queued);
  Latest& latest = latest_[who.tid];
  if (latest.counts == nullptr || latest.spot != spot)
    latest = {spot, &unsettled_[spot], &threads_[key]};
  Member& member = *latest.member;
  if (member.process != who.process) member.process = who.process;
  if (member.time.name != who.best_name()) member.time.name = who.best_name();
  member.time.threads = sample.origin->task ? 0 : 1;
  *latest.counts += counts_of(sample);
}

void Ranking::settle() {
  if (functions_.size() > kMostFunctions) forget_small_functions();
  tally_.find_states(stacks_);
  count_functions();
  count_threads();
  tally_.clear();
  unsettled_.clear();
  latest_.clear();
  places_.forget_stacks();
  if (threads_.size() > kMostThreads) forget_small_threads();
}

void Ranking::count_functions() {
  std::unordered_map<FrameId, FunctionTime*> by_frame;
  std::unordered_set<const Frame*> own;
  for (const auto& [stack, counts, base] : tally_.entries()) {
    samples_ += counts;
    ++stacks_counted_;
    for (StackId at = stack; at != kEmptyStack; at = stacks_.parent(at)) {
      const Frame& frame = stacks_.frame(stacks_.leaf(at));
      if (frame.kind == FrameKind::Root && at != stack) break;
      FunctionTime*& function = by_frame[stacks_.leaf(at)];
      if (function == nullptr) function = &functions_[frame_text(frame, lines_)];
      if (at == stack) function->self += counts.all;
      if (std::exchange(function->counted_for, stacks_counted_) != stacks_counted_) {
        function->total += counts;
      }
    }
    if (stack == kEmptyStack) continue;
    const CallPath path = call_path(stacks_, stack);
    for (size_t i = 0; i < path.own; ++i) {
      if (own.insert(path.frames[i]).second) {
        functions_[frame_text(*path.frames[i], lines_)].is_own = true;
      }
    }
    // A saved profile with kernel frames is most likely perf's, and about them too.
    const Frame& leaf = stacks_.frame(stacks_.leaf(stack));
    const Remark charge = threads_.empty() && leaf.kind == FrameKind::Kernel
                              ? Remark{frame_text(leaf, lines_)}
                              : charge_of(stacks_, stack, path, lines_);
    FunctionTime& owner = functions_[charge.function];
    owner.own += counts;
    owner.is_own = true;
    if (threads_.empty() && !charge.callee.empty())
      owner.active.add(remark_on(charge, {}), counts.all);
  }
}

void Ranking::count_threads() {
  Remark charge;
  std::optional<StackId> charged;
  for (const auto& [key, counts] : unsettled_) {
    const auto& [stack, place, thread, queued] = key;
    if (std::exchange(charged, stack) != stack) {
      charge = charge_of(stacks_, stack, call_path(stacks_, stack), lines_);
    }
    const Remark what = queued ? Remark{.cause = {State::Sleeping, Awaited::Cpu}}
                               : remark_on(charge, places_[place].cause);
    if (const auto owner = functions_.find(charge.function);
        owner != functions_.end() && what != Remark()) {
      owner->second.active.add(what, counts.active());
      owner->second.idle.add(what, counts.idle);
    }
    GroupTime& time = threads_[thread].time;
    const bool runs = what.cause.state == State::Running;
    const Remark where{charge.function, runs ? "" : what.callee, what.cause};
    time.counts += counts;
    time.active.add(where, counts.active());
    time.idle.add(where, counts.idle);
  }
}

void Ranking::forget_small_functions() {
  std::vector<std::pair<uint64_t, const std::string*>> sizes;
  FunctionTime& others = functions_["[others]"];
  for (const auto& [name, time] : functions_) {
    if (&time != &others) sizes.emplace_back(time.total.all, &name);
  }
  std::ranges::sort(sizes, {}, [](auto& size) { return std::tie(size.first, *size.second); });
  sizes.resize(sizes.size() - kMostFunctions / 2);
  for (const auto& [all, name] : sizes) {
    const FunctionTime time = std::move(functions_.extract(*name).mapped());
    others.self += time.self;
    others.own += time.own;
  }
  others.total = others.own;
  others.is_own = true;
}

void Ranking::forget_small_threads() {
  std::vector<std::tuple<uint64_t, uint64_t, ThreadKey>> sizes;
  sizes.reserve(threads_.size());
  for (const auto& [key, member] : threads_) {
    sizes.emplace_back(member.time.counts.active(), member.time.counts.all, key);
  }
  std::ranges::sort(sizes);
  sizes.resize(sizes.size() - kMostThreads / 2);
  for (const auto& [active, all, key] : sizes)
    merge(forgotten_, threads_.extract(key).mapped().time);
}

std::vector<GroupTime> Ranking::groups(Grouping grouping) const {
  std::map<std::pair<int64_t, std::string>, GroupTime> groups;
  for (const auto& [key, member] : threads_) {
    const auto [pid, tid] = key;
    const std::string& name = member.time.name;
    // Tasks have no thread, and a process may change its name.
    GroupTime& group = grouping == Grouping::Pool      ? groups[{0, pool_name(name)}]
                       : grouping == Grouping::Process ? groups[{pid, ""}]
                                                       : groups[{pid, std::to_string(tid)}];
    if (group.name.empty()) {
      group.name = grouping == Grouping::Pool ? pool_name(name)
                   : grouping == Grouping::Process
                       ? fmt::format("{} ({})", member.process, pid)
                       : fmt::format("{} ({})", name, tid == 0 ? pid : tid);
    }
    merge(group, member.time);
  }
  std::vector<GroupTime> ranked;
  ranked.reserve(groups.size() + 1);
  for (auto& [key, group] : groups) ranked.push_back(std::move(group));
  if (forgotten_.counts.all > 0) ranked.push_back(forgotten_);
  std::ranges::stable_sort(ranked, std::greater(), [](const GroupTime& time) {
    return std::tuple(time.counts.active(), time.counts.running, time.counts.all);
  });
  return ranked;
}

}  // namespace stacksnap
