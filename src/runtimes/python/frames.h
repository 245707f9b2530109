// Follows one thread state's chain of frames.
#pragma once

#include "core/snapshot.h"
#include "runtimes/python/functions.h"

namespace stacksnap::python {

// `state` has the bytes of the thread state, and `copy` the thread's stack. Innermost first, and
// none if the chain is torn. The thread must stand still.
std::optional<std::vector<RawFrame>> read_frames(const Objects& objects, std::string_view state,
                                                 const Snapshot& copy);

}  // namespace stacksnap::python
