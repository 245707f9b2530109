// The part of a compilation unit that -gsplit-dwarf leaves in a .dwo file.
#pragma once

#include "symbols/excerpt.h"

namespace stacksnap {

// `name` is the skeleton's own text for `file`, as it stands in `excerpt`.
std::optional<Dwarf_Die> link_split_unit(Dwarf_Die skeleton, const char* name, const ElfImage& file,
                                         const Excerpt& excerpt);

}  // namespace stacksnap
