// What a sleeping thread waits for, and who holds it.
#pragma once

#include <string>

#include "core/ids.h"

namespace stacksnap {

struct Wait {
  std::string call;  // "futex", "read", "page fault"
  std::string on;    // "mutex", "pipe", "tcp 10.0.0.7:5432": equal waits have equal text
  Address lock = 0;  // the lock's address, by which a global one gets its name
  Tid holder = 0;    // as we see it, not as its container does
  bool deadlock = false;

  bool operator==(const Wait&) const = default;
};

}  // namespace stacksnap
