// A live run, as the main thread sees it. It never blocks on the tracer or on the worker.
#pragma once

#include "app/options.h"

namespace stacksnap {

// Returns the exit status. Throws Error only before anything was attached to or started.
int run_session(const Options& options);

}  // namespace stacksnap
