// One process's Go runtime, and the way across its switches of stacks.
#pragma once

#include "core/runtime.h"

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

Step cross_stacks(Stepper& stepper, const Position& at);

}  // namespace stacksnap::go
