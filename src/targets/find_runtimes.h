// Finds the runtimes among a process's modules.
#pragma once

#include "core/runtime.h"
#include "os/mounts.h"

namespace stacksnap {

using FoundRuntimes = std::vector<RuntimeFile>;

// It looks at the executable, which has `entry`, and at libraries with the right names. Each file
// is read once. None at a quick pace, if one would have to be asked of a server.
std::optional<FoundRuntimes> find_runtimes(const AddressSpace& space, Address entry, Pace pace);

}  // namespace stacksnap
