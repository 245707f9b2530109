// The stubs through which a module calls into others. They have no symbols of their own.
#pragma once

#include <string>
#include <vector>

#include "symbols/elf_image.h"
#include "symbols/symbol_index.h"

namespace stacksnap {

struct PltStub {
  Range range;
  std::string symbol;  // of the function that it leads to
};

bool is_plt(const Section& section);

// Each stub is decoded to find the slot that it jumps through, as linkers order them differently.
std::vector<PltStub> list_plt_stubs(const ElfImage& image, const SymbolIndex& symbols);

}  // namespace stacksnap
