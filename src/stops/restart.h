// Which of the calls that a stop has broken can simply be made again.
#pragma once

#include "arch/machine.h"
#include "os/memory.h"
#include "stops/life.h"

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

}  // namespace stacksnap
