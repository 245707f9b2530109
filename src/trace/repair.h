// What a stop does to the call that a thread is in, and how that is undone.
#pragma once

#include "arch/machine.h"
#include "os/memory.h"
#include "trace/life.h"

namespace stacksnap {

enum class Remedy {
  None,
  Restart,  // it failed with EINTR, which the target was not meant to see
  Replay,   // it read less than was asked from a source that has no end
};

bool is_short_endless_read(Tid tid, const arch::FinishedCall& finished,
                           const ProcessMemory& memory);

Remedy remedy_for(Tid tid, const arch::FinishedCall& finished, Repair repair,
                  const ProcessMemory& memory);

// Whether a stop would cut the call short, where its caller counts on a full result and it
// cannot be made again.
bool is_fragile(const Call& call);

}  // namespace stacksnap
