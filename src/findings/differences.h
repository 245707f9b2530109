// What changed between two profiles, in shares, and whether that is more than sampling noise.
#pragma once

#include <string>
#include <vector>

#include "findings/comparison.h"
#include "findings/places.h"

namespace stacksnap {

// Samples in the base, and now.
struct Change {
  uint64_t before = 0;
  uint64_t after = 0;

  Change& operator+=(const Change& more) {
    before += more.before;
    after += more.after;
    return *this;
  }
};

// What a change is measured against.
struct Yardstick {
  Change whole;
  bool is_sampled = true;  // counts with fractions are not, so their noise is unknown
  size_t tests = 1;        // the more changes are looked at, the more of them chance makes large

  // In percent, and percentage points.
  double before(const Change& change) const { return percent(change.before, whole.before); }
  double after(const Change& change) const { return percent(change.after, whole.after); }
  double points(const Change& change) const { return after(change) - before(change); }

  // The square of the number of standard errors that a real change exceeds.
  double threshold() const;
  bool is_real(const Change& change) const;
};

struct FunctionChange {
  std::string name;
  Change self;
  Change total;
  bool is_real = false;  // in either
};

struct PathChange {
  PathId path = 0;
  Change change;  // in it or below it, but in no other PathChange
  Change total;   // with those
};

struct Differences {
  Yardstick yardstick;
  bool active_only = false;  // most of both profiles is idle, which would drown the rest
  std::vector<FunctionChange> functions;  // the real ones first, and the largest
  Paths paths;
  std::vector<PathChange> changed_paths;  // real ones, each as deep as can be, the largest first
};

Differences find_differences(const ProfilePair& pair, bool is_sampled);

}  // namespace stacksnap
