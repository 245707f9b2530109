// /proc/PID/maps, and the address space that is made of it.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/address_space.h"

namespace stacksnap {

// Every line that can be understood. No file is held yet.
std::vector<Mapping> parse_maps(std::string_view text);

// Keeps the mappings that unwinding and naming need, and takes hold of their files. A file that
// some address space already holds is shared. The tracer calls this, so it opens nothing that
// can hang.
std::shared_ptr<const AddressSpace> make_address_space(Pid pid, Tid live_tid,
                                                       const std::vector<Mapping>& mappings,
                                                       std::shared_ptr<const ProcessMemory> memory);

}  // namespace stacksnap
