// The system call that a stopped tracee was in.
#pragma once

#include <optional>

#include "arch/machine.h"
#include "core/ids.h"

namespace stacksnap {

// With arch::kStopHidesCall, the first argument is not yet true.
std::optional<arch::FinishedCall> call_at_stop(Tid tid, const arch::RawRegisters& raw);

// For arch::kStopHidesCall: the first argument of the thread's last call, which was `number`.
std::optional<uint64_t> hidden_first_argument(Tid tid, long number);

}  // namespace stacksnap
