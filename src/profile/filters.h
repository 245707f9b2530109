// The filters that make a profile readable.
#pragma once

#include <vector>

#include "core/pattern.h"

namespace stacksnap {

// An option that is given several times matches where any of its patterns does.
struct FilterOptions {
  std::vector<Pattern> focus;
  std::vector<Pattern> ignore;
  std::vector<Pattern> skip_after;
  bool collapse_recursion = false;
};

}  // namespace stacksnap
