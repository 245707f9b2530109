// The system call that a stopped tracee was in.
#pragma once

#include <optional>

#include "arch/machine.h"
#include "core/ids.h"

namespace stacksnap {

// With arch::kStopHidesCall, the first argument is not yet true.
std::optional<arch::FinishedCall> call_at_stop(Tid tid, const arch::RawRegisters& raw);

// For arch::kStopHidesCall: the first argument of the thread's last call, if the kernel tells it.
std::optional<uint64_t> hidden_first_argument(Tid tid, const arch::FinishedCall& finished);

// The process's epoll descriptor, if it has just one, and few enough to look through in a stop.
std::optional<uint64_t> only_epoll_descriptor(Tid tid);

// Whether the process has a device such as /dev/zero open, among as few.
bool may_read_endless_device(Tid tid);

}  // namespace stacksnap
