// Which of the calls that a stop has broken can simply be made again.
#pragma once

#include "arch/machine.h"
#include "os/memory.h"
#include "stops/life.h"

namespace stacksnap {

enum class Remedy {
  None,
  Restart,  // it failed with EINTR, which the target was not meant to see
  Replay,   // it gave up part of the way, and can do all of its work again
};

// By its result alone.
bool may_be_cut(const arch::FinishedCall& finished);

// Whether a thread that has long been asleep in this call could feel a stop, whatever we repair.
bool is_unsafe_to_wake(Tid tid, const Call& call);

bool is_short_endless_read(Tid tid, const arch::FinishedCall& finished,
                           const ProcessMemory& memory);

Remedy remedy_for(Tid tid, const arch::FinishedCall& finished, Repair repair,
                  const ProcessMemory& memory);

}  // namespace stacksnap
