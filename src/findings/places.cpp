#include "findings/places.h"

#include <algorithm>
#include <span>

namespace stacksnap {
namespace {

constexpr size_t kMostPaths = 100'000;
constexpr size_t kMostPlaces = 50'000;
constexpr size_t kMostKnown = 20'000;
// Of a deeper path, the two ends are kept.
constexpr size_t kDeepest = 128;

std::string wait_text(const SampleOrigin& origin, const Judgement& judgement) {
  if (origin.state == State::Running) return "";
  if (!origin.wait || origin.state == State::Stopped) return std::string(state_name(origin.state));
  const Wait& wait = *origin.wait;
  if (wait.held == Held::Gil) return "for the GIL";
  if (wait.held == Held::FileLock) return "for the lock on " + wait.on;
  if (judgement.lock && wait.held == Held::Nothing) return "for a lock";
  if (judgement.lock) return (wait.on.find(' ') == std::string::npos ? "for a " : "for ") + wait.on;
  const std::string& on = wait.on.empty() ? wait.kernel_function : wait.on;
  return "in " + wait.call + (on.empty() ? "" : " on " + on);
}

}  // namespace

PathId Paths::intern(const CallPath& path) {
  PathId at = 0;
  for (size_t i = 0; i < path.frames.size(); ++i) {
    if (i >= kDeepest / 2 && path.frames.size() - i > kDeepest / 2) continue;
    std::pair key(at, path.frames[i]->name);
    auto child = children_.find(key);
    if (child == children_.end()) {
      if (nodes_.size() == kMostPaths) break;
      child = children_.emplace(std::move(key), nodes_.size()).first;
      nodes_.push_back({at, nodes_[at].depth + 1, &child->first.second});
    }
    at = child->second;
  }
  return at;
}

PathId Paths::prefix(PathId path, size_t depth) const {
  while (nodes_[path].depth > depth) path = parent(path);
  return path;
}

PathId Paths::common(PathId one, PathId other) const {
  while (one != other) {
    PathId& later = one > other ? one : other;
    later = parent(later);
  }
  return one;
}

std::vector<std::string> Paths::names(PathId path) const {
  std::vector<std::string> found(depth(path));
  for (; path != 0; path = parent(path)) found[depth(path) - 1] = name(path);
  return found;
}

Places::Places(const Stacks& stacks) : stacks_(stacks) { intern({}); }

// Past the limit a place loses its detail, but never its judgement.
PlaceId Places::intern(ThreadPlace place) {
  if (places_.size() >= kMostPlaces && !ids_.contains(place)) {
    if (!place.wait.empty()) place.wait = place.judgement.lock ? "for a lock" : "in some call";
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
  static const Wait kNone;
  const SampleOrigin& origin = *sample.origin;
  const Wait& wait = origin.wait ? *origin.wait : kNone;
  const auto gist = [](const Wait& of) {
    return std::tuple_cat(std::tie(of.call, of.on, of.kernel_function, of.held, of.deadlock),
                          std::tuple(of.holder == 0));
  };
  const size_t key =
      uint64_t{sample.stack} << 32 | static_cast<uint32_t>(std::hash<std::string>()(wait.on));
  auto [known, end] = by_stack_.equal_range(key);
  for (; known != end; ++known) {
    const Known& was = known->second;
    if (was.state == origin.state && gist(was.wait) == gist(wait) &&
        (was.wait.detail == wait.detail || was.watched == watches(wait))) {
      return was.place;
    }
  }

  CallPath path = call_path(stacks_, sample.stack);
  const Judgement judgement = judge(path, origin.state, origin.wait);
  // How a lock sleeps is the same for all who wait for it.
  if (judgement.lock && judgement.doing == Doing::Blocked && path.own > 0) {
    const size_t entry = wait.held == Held::Nothing ? lock_entry(path) : path.own;
    if (path.frames.back()->kind != FrameKind::Python)
      path.frames.resize(std::min(entry + 1, path.own));
  }
  const PathId id = paths_.intern(path);
  const auto own = static_cast<uint32_t>(std::min(path.own, paths_.depth(id)));
  const PlaceId place = intern({id, own, judgement, wait_text(origin, judgement)});
  if (by_stack_.size() == kMostKnown) by_stack_.clear();
  by_stack_.emplace(key, Known{origin.state, wait, watches(wait), place});
  return place;
}

}  // namespace stacksnap
