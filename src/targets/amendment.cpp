#include "targets/amendment.h"

#include <algorithm>
#include <future>

#include "os/maps.h"

namespace stacksnap {
namespace {

bool any_contains(const std::vector<Range>& ranges, Address address) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.contains(address); });
}

// A file's headers and data lie in the few mappings on either side of its code.
void add_with_neighbours(const MapQuery& query, const Mapping& code, std::vector<Mapping>& added) {
  constexpr int kMostEachWay = 4;
  added.push_back(code);
  for (const bool upwards : {false, true}) {
    Range edge = code.range;
    for (int i = 0; i < kMostEachWay && code.inode != 0; ++i) {
      const auto next = query.with_path_at(upwards ? edge.end : edge.start - 1);
      if (!next || next->inode != code.inode) break;
      edge = added.emplace_back(*next).range;
    }
  }
}

}  // namespace

bool Amendment::same_as(const Amendment& other) const {
  const auto key = [](const Mapping& m) { return std::tie(m.range, m.inode, m.offset, m.path); };
  return base == other.base && holes == other.holes &&
         std::ranges::equal(added, other.added, {}, key, key);
}

void Amendment::add_new_code(const MapQuery& query, const Snapshot& copy) {
  constexpr size_t kMostQuestions = 128;
  std::vector<Range> answered{{0, 64 << 10}, {Address{1} << 56, ~Address{0}}};
  visit_words(copy, [&](Address word) {
    if (answered.size() > kMostQuestions || any_contains(answered, word)) return;
    const Mapping* known = base->find(word);
    if (known != nullptr && known->executable && !any_contains(holes, word)) return;
    const auto next = query.at_or_after(word);
    if (!next || !next->range.contains(word)) {
      answered.push_back({word, next ? next->range.start : ~Address{0}});
      return;
    }
    answered.push_back(next->range);
    const auto code = next->executable ? query.with_path_at(word) : std::nullopt;
    if (code) add_with_neighbours(query, *code, added);
  });
  const auto start = [](const Mapping& mapping) { return mapping.range.start; };
  std::ranges::sort(added, {}, start);
  const auto same = [](const Mapping& a, const Mapping& b) {
    return a.range.start == b.range.start;
  };
  added.erase(std::unique(added.begin(), added.end(), same), added.end());
}

LateSpace Amendment::apply(Tid live_tid) const {
  const auto hold = [live_tid](const Amendment& amendment, Pace pace) {
    const AddressSpace& space = *amendment.base;
    return make_address_space(space.pid, live_tid, amendment.added, space.memory, pace);
  };
  const auto work = [hold, amendment = *this, held = hold(*this, Pace::Quick)] {
    const auto news = held ? held : hold(amendment, Pace::Patient);
    return amend_address_space(*amendment.base, amendment.holes, news->mappings);
  };
  return [result = std::async(std::launch::deferred, work).share()] { return result.get(); };
}

}  // namespace stacksnap
