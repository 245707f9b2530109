#include "formats/dump_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/runtime.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

std::string waited_text(const Waited& waited) {
  constexpr Duration kWorthSaying = std::chrono::milliseconds(100);
  if (waited.most < kWorthSaying) return {};
  const std::string most = time_text(seconds(waited.most));
  if (waited.least < kWorthSaying) return "; some have waited at least " + most;
  return "; waiting for at least " + time_text(seconds(waited.least)) +
         (waited.most > 2 * waited.least ? ", and some for " + most : "");
}

}  // namespace

std::string tasks_text(uint64_t count, const std::string& noun) {
  const std::string samples = samples_text(count);
  return samples.substr(0, samples.find(' ') + 1) + noun + (count == 1 ? "" : "s");
}

void DumpTasks::add(const Sample& sample, std::span<const Frame* const> frames,
                    const std::string* stack) {
  const TaskFacts& facts = *sample.origin->task;
  const std::string state =
      sample.origin->wait ? sample.origin->wait->call : std::string(facts.runtime->task_state);
  total_ += sample.origin->wait ? sample.count : 0;
  noun_ = facts.runtime->task_noun;
  if (sample.origin->is_runtimes_own) {
    runtimes_own_[state] += sample.count;
    return;
  }
  Group& group = groups_[{state, facts.creator, stack}];
  group.count == 0 ? void(group.waited = facts.waited) : group.waited.add(facts.waited);
  group.count += sample.count;
  group.locked_out = std::ranges::any_of(
      frames, [](const Frame* frame) { return frame->traits.meaning == Meaning::Lock; });
}

std::string DumpTasks::text(const Palette& palette, bool sampled) const {
  const auto count_text = [&](uint64_t count, const std::string& noun) {
    return palette.bold(tasks_text(count, sampled ? noun + " sample" : noun));
  };
  std::vector<const decltype(groups_)::value_type*> order;
  order.reserve(groups_.size());
  for (const auto& entry : groups_) order.push_back(&entry);
  std::ranges::stable_sort(order, {}, [](const auto* entry) {
    return std::tuple(!entry->second.locked_out, ~entry->second.count,
                      std::string_view(*std::get<2>(entry->first)));
  });

  std::string text;
  for (const auto* entry : order) {
    const auto& [state, creator, stack] = entry->first;
    const Group& group = entry->second;
    text += fmt::format("\n{}: {}{}{}\n{}", count_text(group.count, noun_),
                        group.locked_out ? palette.blocked(state) : state,
                        creator.empty() ? "" : ", started by " + creator, waited_text(group.waited),
                        *stack);
  }
  uint64_t total = 0;
  std::string states;
  for (const auto& [state, count] : runtimes_own_) {
    total += count;
    states += fmt::format("{}{} {}", states.empty() ? "" : ", ", count, state);
  }
  if (total == 0) return text;
  return text + fmt::format("\n{} of the runtime's own: {}\n", count_text(total, noun_), states);
}

}  // namespace stacksnap
