// Facts about a process that decide how it may be traced.
#pragma once

#include <string_view>

#include "core/ids.h"
#include "os/memory.h"

namespace stacksnap {

// Whether the auxiliary vector is that of a 32-bit program.
bool is_32_bit(std::string_view auxv);

// Whether the executable was built with a sanitizer that checks for leaks. It can tell before the
// program's first instruction.
bool checks_for_leaks(const ProcessMemory& memory, std::string_view auxv);

// Whether the executable is set-user-ID or set-group-ID, to ids that the process did not get.
bool lost_privilege(Pid pid);

// Whether descriptor `fd` is /dev/zero, /dev/full, /dev/random or /dev/urandom.
bool is_endless_device(Tid tid, int fd);

// The thread that traces `tid`, or 0.
Tid tracer_of(Tid tid);

}  // namespace stacksnap
