// The last resort: finding a frame's caller by looking through the stack for return addresses.
//
// Dead frames lie about inside live ones, and can unwind perfectly, so every candidate is tried.
// One that alone reaches the thread's entry is proven. Of several, the likeliest is taken, and the
// frames that the others do not share are marked.
#pragma once

#include "unwind/stepper.h"

namespace stacksnap {

struct FoundFrame {
  WalkedFrame frame;
  Address sp = 0;
};

struct Found {
  std::vector<FoundFrame> callers;  // all the rest of the stack, innermost first
  Verdict verdict = Verdict::NoUnwindInfo;
  bool wants_own_stack = false;  // the rest may be on the thread's own stack, which was not copied
};

Found search_for_callers(Stepper& stepper, const Position& lost);

// For a sleeping leaf function on AArch64, whose `rule` has the return address in the link
// register, which /proc does not show. The caller's own return address is on the stack, though. The
// call before that names the caller, the caller's code shows where it calls the leaf, and its table
// confirms the size of its frame. A caller that was itself called through a pointer cannot be
// named: the step goes to the frame after it, and is unproven.
Step step_without_link(Stepper& stepper, const Position& leaf, const FrameRule& rule);

}  // namespace stacksnap
