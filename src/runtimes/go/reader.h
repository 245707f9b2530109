// One process's Go runtime, and the way across its switches of stacks.
#pragma once

#include "core/runtime.h"
#include "runtimes/go/layout.h"
#include "runtimes/go/table.h"

namespace stacksnap::go {

// The goroutine that a thread runs, or works for on its own stack: a snapshot's `other_stacks`.
struct GoStacks {
  Address goroutine = 0;
  Range own;       // the goroutine's stack
  Address sp = 0;  // where it last left that
  Address pc = 0;
  Address system_sp = 0;  // where the thread last left its own
};

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

// Lists goroutines. `frame_at` takes the process's addresses.
using FrameAt = std::function<std::optional<TableFrame>(Address)>;
TaskReader make_task_reader(std::shared_ptr<const Memory> memory, GoLayout layout,
                            FrameAt frame_at);

Step cross_stacks(Stepper& stepper, const Position& at);

}  // namespace stacksnap::go
