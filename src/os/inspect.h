// Facts about a process that decide how it may be traced.
#pragma once

#include <string_view>

#include "core/ids.h"
#include "os/memory.h"

namespace stacksnap {

// Whether the auxiliary vector is that of a 32-bit program.
bool is_32_bit(std::string_view auxv);

Address entry_point(std::string_view auxv);

// What the executable's headers say. They can tell before the program's first instruction.
struct Build {
  bool checks_for_leaks = false;  // with a sanitizer
  bool is_go = false;
};
Build read_build(const ProcessMemory& memory, std::string_view auxv);

// Whether the thread has started a check for leaks. That is done by a child which, unlike a forked
// one, sends no signal when it exits.
bool is_checking_for_leaks(Pid pid, Tid tid);

// Whether the executable is set-user-ID or set-group-ID, to ids that the process did not get.
bool lost_privilege(Pid pid);

// Whether descriptor `fd` is /dev/zero, /dev/full, /dev/random or /dev/urandom.
bool is_endless_device(Tid tid, int fd);

// The signals that have a handler, with signal 1 in the lowest bit.
uint64_t caught_signals(Tid tid);
inline bool catches(Tid tid, int signal) { return (caught_signals(tid) >> (signal - 1) & 1) != 0; }

// Whether it is PID 1 of its namespace, as a container's first process is.
bool is_init(Pid pid);

// The process that has thread `tid`; `tid` itself if that cannot be read.
Pid process_of(Tid tid);

// The thread that traces `tid`, or 0.
Tid tracer_of(Tid tid);

}  // namespace stacksnap
