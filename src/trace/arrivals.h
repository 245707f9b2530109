// Enters in the roster what an event has brought: a new thread, or a new program.
#pragma once

#include "trace/recorder.h"
#include "trace/roster.h"

namespace stacksnap {

// For a thread that the kernel attached for us; null if it is not ours. Its first stop and its
// parent's report of it come in either order.
Thread* adopt(Roster& roster, Tid tid);

// Every other thread has ended, and the one that is returned has taken the leader's id.
Thread* after_exec(Roster& roster, Recorder& recorder, const Event& event);

}  // namespace stacksnap
