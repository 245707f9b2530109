// /proc/PID/maps, and the address space that is made of it.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/address_space.h"
#include "os/mounts.h"

namespace stacksnap {

// Every line that can be understood. No file is held yet.
std::vector<Mapping> parse_maps(std::string_view text);

// Keeps the mappings that unwinding and naming need, and takes hold of their files. A file that
// some address space already holds is shared. At a quick pace it returns null rather than look for
// many files, or ask a server for one.
std::shared_ptr<const AddressSpace> make_address_space(Pid pid, Tid live_tid,
                                                       const std::vector<Mapping>& mappings,
                                                       std::shared_ptr<const ProcessMemory> memory,
                                                       Pace pace = Pace::Patient);

// `base` with nothing in `holes`, and with `added` in place of whatever they overlap.
std::shared_ptr<const AddressSpace> amend_address_space(const AddressSpace& base,
                                                        std::vector<Range> holes,
                                                        const std::vector<Mapping>& added);

// Where files of remote mounts are mapped.
std::vector<Range> remote_ranges(Tid tid, const std::vector<Mapping>& mappings, Pace pace);

}  // namespace stacksnap
