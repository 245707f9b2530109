// Why a process cannot be sampled, in words for the user.
#pragma once

#include <string>

#include "core/ids.h"

namespace stacksnap {

// Throws Error unless the ids in /proc are those that ptrace takes.
void require_own_proc();

// "4120 (redis-server)"
std::string describe_process(Pid pid);

// Whether that tracer is another run of ours, which mostly holds a thread only for its stop.
bool is_stacksnap(Tid tracer);

// The cause and the remedy, when attaching to a thread or reading it failed with `error`.
std::string explain_refusal(Pid pid, Tid tid, int error);

}  // namespace stacksnap
