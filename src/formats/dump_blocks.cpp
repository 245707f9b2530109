#include "formats/dump_blocks.h"

#include <algorithm>

namespace stacksnap {
namespace {

// A thousand threads with one stack may wait for a thousand things.
constexpr size_t kMostWaitsPerStack = 10;
constexpr size_t kMostDetails = 4;

std::string painted(Interest interest, const Palette& palette, const std::string& activity) {
  if (interest == Interest::Deadlocked) return palette.alarm(activity);
  if (interest == Interest::Running) return palette.busy(activity);
  return interest >= Interest::Idle ? activity : palette.blocked(activity);
}

}  // namespace

Interest interest_of(const SampleOrigin& origin, const Judgement& judgement) {
  if (origin.wait && origin.wait->deadlock) return Interest::Deadlocked;
  if (origin.state == State::Running) return Interest::Running;
  if (origin.state == State::Uninterruptible) return Interest::Uninterruptible;
  if (judgement.lock()) return Interest::Locked;
  if (origin.is_runtimes_own && origin.state == State::Sleeping) return Interest::RuntimesOwn;
  return judgement.doing == Doing::Blocked ? Interest::Blocked : Interest::Idle;
}

void DumpBlock::Group::add(const Group& more) {
  for (const auto& [tid, name] : more.names) names[tid] = name;
  samples += more.samples;
}

void DumpBlock::add(const Sample& sample) {
  const SampleOrigin& origin = *sample.origin;
  const Identity& who = origin.identity;
  std::optional<Wait> wait = origin.wait;
  const std::string detail = activity_text(origin.state, wait, who.pid) +
                             (origin.request.empty() ? "" : "; serves " + origin.request);
  if (wait) wait->detail.clear();
  // Each has a peer or a child of its own.
  if (wait && (wait->held == Held::Peer || wait->held == Held::Child))
    wait = {.call = wait->call, .on = wait->on};
  const Group one{{{who.tid, who.best_name()}}, sample.count};
  groups_[activity_text(origin.state, wait, who.pid)][detail].add(one);
  all_.add(one);
  processes_.insert(who.pid);
}

// The largest group first. Groups that differ in many details become one.
std::vector<std::pair<std::string, DumpBlock::Group>> DumpBlock::lines() const {
  std::vector<std::pair<std::string, Group>> lines;
  for (const auto& [activity, details] : groups_) {
    if (details.size() <= kMostDetails) {
      lines.insert(lines.end(), details.begin(), details.end());
      continue;
    }
    Group& all = lines.emplace_back(activity, Group{}).second;
    for (const auto& [detail, group] : details) all.add(group);
  }
  std::stable_sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
    return std::pair(b.second.samples, a.second.names.begin()->first) <
           std::pair(a.second.samples, b.second.names.begin()->first);
  });
  if (lines.size() <= kMostWaitsPerStack) return lines;
  Group rest;
  for (const auto& [activity, group] : std::span(lines).subspan(kMostWaitsPerStack - 1))
    rest.add(group);
  const size_t others = lines.size() - (kMostWaitsPerStack - 1);
  lines.resize(kMostWaitsPerStack);
  lines.back() = {counted(others, "other wait") + ", which --format jsonl lists", rest};
  return lines;
}

std::string DumpBlock::heading(Interest interest, const Palette& palette, bool sampled) const {
  std::string text;
  for (const auto& [activity, group] : lines()) {
    text += palette.bold(threads_text(group.names));
    if (sampled) text += ", " + counted(group.samples, "sample");
    text += ": " + painted(interest, palette, activity) + '\n';
  }
  return text;
}

}  // namespace stacksnap
