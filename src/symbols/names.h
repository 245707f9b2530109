// From a linker's symbol to the name that its author wrote.
#pragma once

#include <string>
#include <string_view>

namespace stacksnap {

inline bool is_mangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R");
}

// Without a version, a clone suffix such as ".cold" or ".isra.0", or glibc's "__GI_".
std::string_view bare_symbol(std::string_view symbol);

// Also demangled, without parameters, return type or hash, and clean (core/text.h).
std::string source_name(std::string_view symbol);

}  // namespace stacksnap
