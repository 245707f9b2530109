// Frame rules as a module's own tables give them.
#pragma once

#include "symbols/module.h"
#include "unwind/frame_rule.h"

namespace stacksnap {

// From DWARF call frame information, which may be null. In a thread's outermost frame the return
// address is Lost.
std::optional<FrameRule> rule_from_cfi(Dwarf_CFI* cfi, FileAddress address);

FrameRule rule_from_table(const TableFrame& frame);

}  // namespace stacksnap
