// Tells, from the frames that pass, of runtimes whose own frames we cannot show.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/frame.h"

namespace stacksnap {

class HiddenRuntimes {
 public:
  // For each frame as it is first named, and for every one in no file. `caller` may be null.
  void note(const Frame& frame, const Frame* caller);

  // For the summary: what is hidden, and what would show it.
  std::vector<std::string> lines() const { return {lines_.begin(), lines_.end()}; }

 private:
  std::set<std::string_view> lines_;
};

}  // namespace stacksnap
