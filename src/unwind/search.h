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

}  // namespace stacksnap
