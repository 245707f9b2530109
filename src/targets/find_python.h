// Finds CPython among a process's modules.
#pragma once

#include "core/address_space.h"
#include "os/mounts.h"
#include "runtimes/python/layout.h"

namespace stacksnap {

struct FoundPython {
  python::Anchors anchors;  // with the process's addresses; its version is 0 if there is none
  Range code;
};

// It looks at the executable, which has `entry`, and at libraries with the right names. Each file
// is read once. None at a quick pace, if one would have to be asked of a server.
std::optional<FoundPython> find_python(const AddressSpace& space, Address entry, Pace pace);

}  // namespace stacksnap
