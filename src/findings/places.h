// Where threads are seen: a call path and what is waited for there, as one integer. Unlike a
// StackId it outlasts a flush, and there is a limit to how many there are.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "findings/idle.h"

namespace stacksnap {

// A path's id is above its parent's. 0 is the empty path, and a place that stands for none.
using PathId = uint32_t;
using PlaceId = uint32_t;

class Paths {
 public:
  // Once the table is full, a new path is cut to the part of it that is known.
  PathId intern(const CallPath& path);

  PathId parent(PathId path) const { return nodes_[path].parent; }
  size_t depth(PathId path) const { return nodes_[path].depth; }
  // Of its innermost frame.
  const std::string& name(PathId path) const { return *nodes_[path].name; }
  // Its outermost `depth` frames.
  PathId prefix(PathId path, size_t depth) const;
  PathId common(PathId one, PathId other) const;
  // Outermost first.
  std::vector<std::string> names(PathId path) const;

 private:
  struct Node {
    PathId parent = 0;
    uint32_t depth = 0;
    const std::string* name = nullptr;
  };

  std::vector<Node> nodes_{1};
  std::map<std::pair<PathId, std::string>, PathId> children_;
};

struct ThreadPlace {
  PathId path = 0;
  uint32_t own = 0;  // how many of its frames are the program's
  Judgement judgement;
  std::string wait;  // "for mutex ledger", "in read on pipe", "stopped"; empty if it runs

  auto operator<=>(const ThreadPlace&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Places {
 public:
  explicit Places(const Stacks& stacks);

  // For a sample that has an origin.
  PlaceId locate(const Sample& sample);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { by_stack_.clear(); }

  const ThreadPlace& operator[](PlaceId id) const { return *places_[id]; }
  size_t size() const { return places_.size(); }
  const Paths& paths() const { return paths_; }

 private:
  PlaceId intern(ThreadPlace place);

  const Stacks& stacks_;
  Paths paths_;
  std::map<ThreadPlace, PlaceId> ids_;
  std::vector<const ThreadPlace*> places_;
  struct Known {
    State state;
    Wait wait;
    Watches watched;
    PlaceId place;
  };
  std::unordered_multimap<size_t, Known> by_stack_;  // and by what is awaited
};

}  // namespace stacksnap
