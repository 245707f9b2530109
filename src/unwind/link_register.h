// The caller of a sleeping leaf function on AArch64. Its return address is in the link register,
// which /proc does not show, and nowhere on the stack.
//
// The caller's own return address is on the stack, though. The call before that names the caller,
// the caller's code shows where it calls the leaf, and its table confirms the size of its frame.
#pragma once

#include "unwind/stepper.h"

namespace stacksnap {

// `rule` is the leaf's. If its caller was itself called through a pointer, it cannot be named: the
// step goes to the frame after it, and is unproven.
Step step_without_link(Stepper& stepper, const Position& leaf, const FrameRule& rule);

}  // namespace stacksnap
