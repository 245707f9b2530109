// A row for each runtime. Where rules for names overlap, the earlier runtime's count.
#include "runtimes/table.h"

namespace stacksnap {

std::span<const Runtime* const> runtimes() {
  static const Runtime* const kAll[] = {&kPython, &kHotspot, &kGo,   &kRust, &kRuby,
                                        &kPhp,    &kNode,    &kPerl, &kLua,  &kNative};
  return kAll;
}

}  // namespace stacksnap
