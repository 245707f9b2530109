// Where threads are seen: a call path and what is waited for there, as one integer. Unlike a
// StackId it outlasts a flush, and there is a limit to how many there are.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "findings/judgement.h"

namespace stacksnap {

// A path's id is above its parent's. 0 is the empty path, and a place that stands for none.
using PathId = StackId;
using PlaceId = uint32_t;

// Null if `key` is new, and the table has `most` entries already.
template <typename Map>
typename Map::mapped_type* entry_for(Map& map, const typename Map::key_type& key, size_t most) {
  return map.size() < most || map.contains(key) ? &map[key] : nullptr;
}

// Stacks of functions, with no addresses or lines.
class Paths {
 public:
  // Once the table is full, a new path is cut to the part of it that is known.
  PathId intern(const CallPath& path);

  PathId parent(PathId path) const { return stacks_.parent(path); }
  size_t depth(PathId path) const { return depths_[path]; }
  const Frame& innermost(PathId path) const { return stacks_.frame(stacks_.leaf(path)); }
  // Its outermost `depth` frames.
  PathId prefix(PathId path, size_t depth) const;
  PathId common(PathId one, PathId other) const;

 private:
  Stacks stacks_;
  std::vector<uint8_t> depths_{0};
};

// What is waited for, as far as equal waits have it in common.
struct Cause {
  State state = State::Running;
  Awaited awaited = Awaited::Nothing;
  bool guessed = false;
  Held held = Held::Nothing;
  CallKind kind = CallKind::Other;
  std::string call;  // these two are as in Wait, and only for telling apart and for showing
  std::string on;

  bool lock() const { return awaited == Awaited::Lock; }
  auto operator<=>(const Cause&) const = default;  // NOLINT(modernize-use-nullptr)
};
Cause cause_of(State state, const std::optional<Wait>& wait, const Judgement& judgement);

struct ThreadPlace {
  PathId path = 0;
  uint32_t own = 0;  // how many of its frames are the program's
  Judgement judgement;
  Cause cause;

  auto operator<=>(const ThreadPlace&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Places {
 public:
  explicit Places(const Stacks& stacks);

  // For a sample that has an origin.
  PlaceId locate(const Sample& sample);
  PlaceId locate(const Stacks& stacks, StackId stack, const SampleOrigin& origin);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { known_.clear(); }

  const ThreadPlace& operator[](PlaceId id) const { return *places_[id]; }
  size_t size() const { return places_.size(); }
  const Paths& paths() const { return paths_; }

 private:
  PlaceId intern(ThreadPlace place);

  const Stacks& stacks_;
  Paths paths_;
  std::map<ThreadPlace, PlaceId> ids_;
  std::vector<const ThreadPlace*> places_;
  std::unordered_map<uint64_t, PlaceId> known_;  // by a hash of all that decides it
};

}  // namespace stacksnap
