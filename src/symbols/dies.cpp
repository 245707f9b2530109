#include "symbols/dies.h"

#include "core/text.h"
#include "symbols/names.h"

namespace stacksnap {

bool is_scope(int tag) {
  return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
         tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_module ||
         tag == DW_TAG_subprogram;
}

std::optional<Dwarf_Die> linked_die(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute link;
  if (!dwarf_attr(&die, name, &link)) return std::nullopt;
  // libdw knows DWARF 5's form, but follows it into the wrong file.
  if (link.form == DW_FORM_ref_sup4 || link.form == DW_FORM_ref_sup8)
    link.form = DW_FORM_GNU_ref_alt;
  return dwarf_formref_die(&link, &die) ? std::optional(die) : std::nullopt;
}

Dwarf_Die holder_of(Dwarf_Die die, unsigned name) {
  for (int hops = 0; hops < 16 && !dwarf_hasattr(&die, name); ++hops) {
    auto next = linked_die(die, DW_AT_abstract_origin);
    if (!next) next = linked_die(die, DW_AT_specification);
    if (!next) break;
    die = *next;
  }
  return die;
}

const char* text_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  die = holder_of(die, name);
  return dwarf_formstring(dwarf_attr(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

// No DIE has that attribute, so this goes all the way.
Dwarf_Die declaration_of(Dwarf_Die die) { return holder_of(die, DW_AT_hi_user); }

// "outer::inner::", for a function that has no mangled name, as those of internal linkage in gcc.
static std::string scopes_around(Dwarf_Die die) {
  Dwarf_Die scope;
  if (!dwarf_diecu(&die, &scope, nullptr, nullptr)) return {};
  const int language = dwarf_srclang(&scope);
  if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11) return {};
  std::string names;
  for (int depth = 0; depth < kDeepest; ++depth) {
    // A DIE has no link to its parent, but lies between that and the parent's next sibling.
    Dwarf_Die holder{};
    find_child(scope, [&](const Dwarf_Die& child) {
      if (child.addr <= die.addr) holder = child;
      return child.addr >= die.addr;
    });
    if (!holder.addr || holder.addr == die.addr) break;
    scope = holder;
    const int tag = dwarf_tag(&scope);
    if (!is_scope(tag)) continue;
    const char* name = text_of(scope, DW_AT_name);
    names += name ? name : tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    names += "::";
  }
  return names;
}

std::string function_name(Dwarf_Die die) {
  const char* mangled = text_of(die, DW_AT_linkage_name);
  if (!mangled) mangled = text_of(die, DW_AT_MIPS_linkage_name);
  // In C it is what an asm label renamed the function to.
  if (mangled && is_mangled(mangled)) return source_name(mangled);
  const char* name = text_of(die, DW_AT_name);
  return name ? clean_text(scopes_around(declaration_of(die)) + name) : "";
}

std::string whole_path(Dwarf_Die& unit, const char* file) {
  const char* directory = text_of(unit, DW_AT_comp_dir);
  const bool relative = file[0] != '/' && directory && directory[0] == '/';
  return relative ? std::string(directory) + '/' + file : file;
}

void set_position(SourceFrame& frame, Dwarf_Die& unit, const char* file, uint64_t line) {
  if (!file || line == 0 || line > INT32_MAX) return;
  frame.file = clean_text(whole_path(unit, file));
  frame.line = static_cast<int>(line);
}

void set_position(SourceFrame& frame, Dwarf_Die& unit, Dwarf_Line* row) {
  int line = 0;
  if (row && dwarf_lineno(row, &line) == 0) {
    set_position(frame, unit, dwarf_linesrc(row, nullptr, nullptr), line);
  }
}

}  // namespace stacksnap
