#include "findings/places.h"

#include <algorithm>

namespace stacksnap {
namespace {

constexpr size_t kMostPaths = 100'000;
constexpr size_t kMostPlaces = 50'000;
constexpr size_t kMostKnown = 20'000;
// Of a deeper path, the two ends are kept.
constexpr size_t kDeepest = 128;

uint64_t key_of(const Sample& sample) {
  uint64_t key = 0;
  const auto mix = [&](auto... parts) {
    ((key = (key ^ key >> 29 ^ static_cast<uint64_t>(parts)) * 0x9e3779b97f4a7c15), ...);
  };
  mix(sample.whole, sample.origin->state);
  if (const std::optional<Wait>& wait = sample.origin->wait) {
    const std::hash<std::string> text;
    mix(text(wait->call), text(awaited_name(*wait)), wait->held, wait->endpoint, wait->deadlock);
  }
  return key;
}

}  // namespace

PathId Paths::intern(const CallPath& path) {
  PathId at = 0;
  for (size_t i = 0; i < path.frames.size(); ++i) {
    if (i >= kDeepest / 2 && path.frames.size() - i > kDeepest / 2) continue;
    Frame function = *path.frames[i];
    if (function.kind == FrameKind::Inlined) function.kind = FrameKind::Native;
    if (function.kind != FrameKind::Script) function.file.clear();
    std::tie(function.unproven, function.shared, function.line) = std::tuple(false, false, 0);
    function.address.reset();
    function.module.reset();
    const std::optional<PathId> next = stacks_.size() < kMostPaths
                                           ? stacks_.push(at, stacks_.intern(function))
                                           : stacks_.find(at, function);
    if (!next) break;
    if (*next == depths_.size()) depths_.push_back(depths_[at] + 1);
    at = *next;
  }
  return at;
}

PathId Paths::prefix(PathId path, size_t depth) const {
  while (depths_[path] > depth) path = parent(path);
  return path;
}

PathId Paths::common(PathId one, PathId other) const {
  while (one != other) {
    PathId& later = one > other ? one : other;
    later = parent(later);
  }
  return one;
}

Cause cause_of(State state, const std::optional<Wait>& wait, const Judgement& judgement) {
  if (judgement.doing == Doing::Running) return {};
  Cause cause{state, judgement.awaited, judgement.guessed};
  if (!wait || state == State::Stopped || judgement.awaited == Awaited::Collection) return cause;
  // How a lock sleeps is the same for all who wait for it.
  if (cause.lock() && !wait->is_for_lock()) return cause;
  cause.on = awaited_name(*wait);
  if (cause.lock()) cause.held = wait->held;
  if (!cause.lock()) std::tie(cause.kind, cause.call) = std::tie(wait->kind, wait->call);
  return cause;
}

Places::Places(const Stacks& stacks) : stacks_(stacks) { intern({}); }

// Past the limit a place loses its detail, but never its judgement.
PlaceId Places::intern(ThreadPlace place) {
  if (places_.size() >= kMostPlaces && !ids_.contains(place)) {
    place.cause = {place.cause.state, place.cause.awaited, place.cause.guessed};
    while (place.path != 0 && !ids_.contains(place)) {
      place.path = paths_.parent(place.path);
      place.own = paths_.depth(place.path);
    }
    if (place.path == 0) place.own = 0;
  }
  const auto [entry, added] = ids_.try_emplace(std::move(place), places_.size());
  if (added) places_.push_back(&entry->first);
  return entry->second;
}

PlaceId Places::locate(const Sample& sample) {
  if (known_.size() == kMostKnown) known_.clear();
  const auto [known, added] = known_.try_emplace(key_of(sample));
  return added ? known->second = locate(stacks_, sample.whole, *sample.origin) : known->second;
}

PlaceId Places::locate(const Stacks& stacks, StackId stack, const SampleOrigin& origin) {
  CallPath path = call_path(stacks, stack);
  const Judgement judgement = judge(path, origin.state, origin.wait);
  if (judgement.lock() && judgement.doing == Doing::Blocked && path.own > 0) {
    const bool names_it = !origin.wait || !origin.wait->is_for_lock();
    path.frames.resize(judgement.guessed ? lock_entry(path) + 1
                       : names_it        ? path.frames.size()
                                         : path.own);
  }
  const PathId id = paths_.intern(path);
  const auto own = static_cast<uint32_t>(std::min(path.own, paths_.depth(id)));
  return intern({id, own, judgement, cause_of(origin.state, origin.wait, judgement)});
}

}  // namespace stacksnap
