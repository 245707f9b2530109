// Follows code forward from an address to where its function returns, to learn where the return
// address lies. It needs neither a table nor the function's start.
#pragma once

#include "unwind/code_reader.h"
#include "unwind/frame_rule.h"

namespace stacksnap {

struct WayOut {
  FrameRule rule;
  bool by_computed_jump = false;  // which was taken for a tail call, but may be a switch
};

// `extent` is the function's, if that is known.
std::optional<WayOut> follow_to_return(CodeReader& code, CodeAddress from,
                                       std::optional<Range> extent);

}  // namespace stacksnap
