// The runtimes, each defined in its own folder.
#pragma once

#include "core/runtime.h"

namespace stacksnap {

extern const Runtime kPython, kHotspot, kGo, kRust, kRuby, kPhp, kNode, kPerl, kLua, kNative;

}  // namespace stacksnap
