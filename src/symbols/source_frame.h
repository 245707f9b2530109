// A place in the source, as DWARF or Go's tables give it.
#pragma once

#include <string>

namespace stacksnap {

// Its texts are clean (core/text.h), and empty where unknown. In a list, the inlined functions
// come first, innermost first, and each caller's line is that of its call.
struct SourceFrame {
  std::string function;
  std::string file;
  int line = 0;
};

}  // namespace stacksnap
