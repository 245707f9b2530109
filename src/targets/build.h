// What a process's executable says of how it may be traced.
#pragma once

#include <atomic>
#include <memory>

#include "core/ids.h"

namespace stacksnap {

// All false until the file has been read.
struct Build {
  std::atomic<bool> checks_for_leaks = false;  // a sanitizer, which stops its threads with ptrace
  std::atomic<bool> uses_ptrace = false;
};

// Each file is read once. One on a remote mount is waited for only briefly, and its answer may come
// later.
std::shared_ptr<const Build> read_build(Tid tid);

}  // namespace stacksnap
