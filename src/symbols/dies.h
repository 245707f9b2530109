// Reading DWARF's entries, the DIEs: their links, names and places in the source.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string>

#include "symbols/code_table.h"

namespace stacksnap {

constexpr int kDeepest = 256;  // of DIEs within DIEs

// The first child that `test` accepts.
template <typename Test>
std::optional<Dwarf_Die> find_child(Dwarf_Die parent, Test test) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (test(child)) return child;
  }
  return std::nullopt;
}

bool is_scope(int tag);

// The DIE that an attribute refers to.
std::optional<Dwarf_Die> linked_die(Dwarf_Die die, unsigned name);
// The first that has an attribute, on the way from a DIE to its declaration; or else that one.
Dwarf_Die holder_of(Dwarf_Die die, unsigned name);
Dwarf_Die declaration_of(Dwarf_Die die);

// A text may be inherited from a declaration, and a number may not.
const char* text_of(Dwarf_Die die, unsigned name);
std::optional<Dwarf_Word> number_of(Dwarf_Die die, unsigned name);

std::string function_name(Dwarf_Die die);
std::string whole_path(Dwarf_Die& unit, const char* file);
void set_position(SourceFrame& frame, Dwarf_Die& unit, const char* file, uint64_t line);
void set_position(SourceFrame& frame, Dwarf_Die& unit, Dwarf_Line* row);

}  // namespace stacksnap
