// Reads PHP's chain of frames, and the request that a worker serves.
#pragma once

#include "core/runtime.h"

namespace stacksnap::php {

// The file addresses of what it exports. A thread-safe build has no `executor`.
struct Anchors {
  Address executor = 0;
  Address server = 0;
  Address modules = 0;
  Address evaluator = 0;
};

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::php
