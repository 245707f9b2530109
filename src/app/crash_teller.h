// Says on stderr where a followed process has crashed.
#pragma once

#include <set>

#include "app/options.h"
#include "core/raw_sample.h"

namespace stacksnap {

// It reads symbols for itself, since it wants lines whatever the profile has.
class CrashTeller {
 public:
  explicit CrashTeller(const Options& options);

  void tell(Crash& crash);

 private:
  Modules modules_;
  Unwinder unwinder_;
  Namer namer_;
  Stacks stacks_;
  std::set<std::string> shown_;
  size_t crashes_ = 0;
};

}  // namespace stacksnap
