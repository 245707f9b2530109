#include "findings/stalls.h"

#include <algorithm>
#include <utility>

namespace stacksnap {
namespace {

// A queue takes a while to drain.
constexpr Duration kSettling = std::chrono::milliseconds(300);
constexpr size_t kMostGroups = 200;

// The threads of `other` waited for the same thing as those of `one`.
bool shares_cause(const Stall& one, const Stall& other) {
  if (one.holder != 0 && one.holder == other.holder) return true;
  if (one.at.cause != other.at.cause) return false;
  if (one.at.cause.lock() && one.lock != 0 && one.lock == other.lock) return true;
  // Some locks have each waiter sleep on a word of its own.
  const bool has_holders = one.holder != 0 || other.holder != 0;
  if (one.at.cause.lock() && (has_holders || one.at.cause.held != Held::Nothing)) return false;
  return one.at.path == other.at.path || one.at.cause.state == State::Stopped;
}

}  // namespace

std::optional<Duration> StallGroup::period() const {
  if (count < 3) return std::nullopt;
  const Duration mean = (last_start - first_start) / (count - 1);
  if (most_gap - least_gap > mean / 4) return std::nullopt;
  return mean;
}

bool StallGroup::is_steady(Duration now) const { return count >= 5 && total > now * 3 / 4; }

void Stalls::add(Stall stall) {
  for (auto other = pending_.begin(); other != pending_.end();) {
    const bool overlaps = other->start < stall.end() && stall.start < other->end();
    if (overlaps && shares_cause(*other, stall)) {
      if (other->length > stall.length) std::swap(*other, stall);
      const Duration end = std::max(stall.end(), other->end());
      stall.unix_time = std::min(stall.unix_time, other->unix_time);
      stall.start = std::min(stall.start, other->start);
      stall.length = end - stall.start;
      stall.open = stall.open || other->open;
      stall.at.path = paths_.common(stall.at.path, other->at.path);
      stall.threads.merge(other->threads);
    } else if (overlaps && stall.threads.contains(other->holder)) {
      return;  // a holder's own stall is told with that of its queue
    } else if (!overlaps || !other->threads.contains(stall.holder)) {
      ++other;
      continue;
    }
    other = pending_.erase(other);
  }
  pending_.push_back(std::move(stall));
}

// How deep most of a stall's samples agree is partly chance.
bool Stalls::is_alike(const Occupation& one, const Occupation& other) const {
  const PathId shared = paths_.common(one.path, other.path);
  const size_t deeper = paths_.depth(std::max(one.path, other.path)) - paths_.depth(shared);
  return one.cause == other.cause && shared == std::min(one.path, other.path) &&
         deeper <= 2 + paths_.depth(shared) / 4;
}

const StallGroup& Stalls::file(const Stall& stall) {
  auto group = std::ranges::find_if(groups_, [&](const StallGroup& known) {
    const Stall& was = known.longest;
    if (was.holder_at && stall.holder_at) {
      return was.at.cause == stall.at.cause && is_alike(*was.holder_at, *stall.holder_at);
    }
    // How a periodic job spends each of its turns is partly chance too.
    const bool is_same_job =
        was.threads == stall.threads && was.loop == stall.loop && was.at.cause == stall.at.cause &&
        paths_.depth(paths_.common(was.at.path, stall.at.path)) * 4 >
            3 * std::min(paths_.depth(was.at.path), paths_.depth(stall.at.path));
    return !was.holder_at && !stall.holder_at && (is_same_job || is_alike(was.at, stall.at));
  });
  if (group == groups_.end()) {
    if (groups_.size() == kMostGroups) {
      groups_.erase(std::ranges::min_element(groups_, {}, &StallGroup::total));
    }
    return groups_.emplace_back(
        StallGroup{stall, 1, stall.length, stall.length, stall.start, stall.start});
  }

  Stall shown = stall.length > group->longest.length ? stall : group->longest;
  shown.at.path = paths_.common(stall.at.path, group->longest.at.path);
  if (shown.holder_at && stall.holder_at && group->longest.holder_at) {
    shown.holder_at->path = std::min(stall.holder_at->path, group->longest.holder_at->path);
  }
  shown.open = stall.open || group->longest.open;
  group->longest = std::move(shown);
  ++group->count;
  group->total += stall.length;
  if (!stall.open) group->shortest = std::min(group->shortest, stall.length);
  const Duration gap = stall.start - std::exchange(group->last_start, stall.start);
  group->least_gap = std::min(group->least_gap, gap);
  group->most_gap = std::max(group->most_gap, gap);
  return *group;
}

std::vector<Stall> Stalls::settle(Duration now) {
  std::vector<Stall> settled;
  std::ranges::stable_sort(pending_, {}, &Stall::start);
  std::erase_if(pending_, [&](const Stall& stall) {
    if (now - stall.end() < kSettling) return false;
    if (!file(stall).is_steady(stall.end())) settled.push_back(stall);
    return true;
  });
  return settled;
}

std::vector<StallGroup> Stalls::groups(Duration now) const {
  std::vector<StallGroup> found = groups_;
  std::erase_if(found, [&](const StallGroup& group) { return group.is_steady(now); });
  std::ranges::stable_sort(found, std::greater(), &StallGroup::total);
  return found;
}

}  // namespace stacksnap
