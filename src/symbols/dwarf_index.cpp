#include "symbols/dwarf_index.h"

#include <dwarf.h>

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "symbols/names.h"
#include "symbols/split_unit.h"

namespace stacksnap {
namespace {

constexpr int kDeepest = 256;

// Not the locations of variables, nor macros, which are often the larger part.
std::vector<Section> sections_for_lines(const ElfImage& image) {
  std::vector<Section> sections;
  for (const char* name :
       {"info", "abbrev", "str", "str_offsets", "addr", "line", "line_str", "ranges", "rnglists"}) {
    if (const Section* section = image.dwarf_section(name)) sections.push_back(*section);
  }
  return sections;
}

// The first child that `test` accepts.
template <typename Test>
std::optional<Dwarf_Die> find_child(Dwarf_Die parent, Test test) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (test(child)) return child;
  }
  return std::nullopt;
}

bool is_scope(int tag) {
  return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
         tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_module ||
         tag == DW_TAG_subprogram;
}

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

Dwarf_Die declaration_of(Dwarf_Die die) {
  Dwarf_Attribute link;
  for (int hops = 0; hops < 16; ++hops) {
    Dwarf_Die next;
    if (!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(&die, DW_AT_specification, &link)) {
      break;
    }
    if (!dwarf_formref_die(&link, &next)) break;
    die = next;
  }
  return die;
}

// "outer::inner::", for a function that has no mangled name, as those of internal linkage in gcc.
std::string scopes_around(Dwarf_Die die) {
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
    const char* name = dwarf_diename(&scope);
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

// gcc splits a function in two, and may inline the second part back into the first. It describes
// that as a call of the function by itself, made from its own declaration.
bool is_rejoined_part(Dwarf_Die call, Dwarf_Die caller) {
  int line = 0;
  int column = 0;
  dwarf_decl_line(&call, &line);
  dwarf_decl_column(&call, &column);
  return declaration_of(call).addr == declaration_of(caller).addr &&
         number_of(call, DW_AT_call_line) == static_cast<Dwarf_Word>(line) &&
         number_of(call, DW_AT_call_column).value_or(column) == static_cast<Dwarf_Word>(column);
}

// The inlined call directly within `scope` that holds `address`.
std::optional<Dwarf_Die> inlined_call_at(Dwarf_Die scope, uint64_t address) {
  for (int depth = 0; depth < kDeepest; ++depth) {
    auto inner = find_child(scope, [&](Dwarf_Die& child) {
      return dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) > 0;
    });
    if (!inner || dwarf_tag(&*inner) == DW_TAG_inlined_subroutine) return inner;
    scope = *inner;
  }
  return std::nullopt;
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

}  // namespace

DwarfIndex::DwarfIndex(const ElfImage& image, const ElfImage* shared, OpenNamed open_named)
    : open_named_(std::move(open_named)), excerpt_(image, sections_for_lines(image)) {
  Dwarf* dwarf = excerpt_.dwarf();
  if (!dwarf) return;
  if (shared) {
    shared_ = std::make_unique<Excerpt>(*shared, sections_for_lines(*shared));
    dwarf_setalt(dwarf, shared_->dwarf());
  }
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (die.addr) add_spans(die, units_);
  }
  sort(units_);
}

size_t DwarfIndex::size() const {
  // Doubled, as a guess at what libdw has built from it.
  return 2 * (excerpt_.size() + (shared_ ? shared_->size() : 0) + split_bytes_);
}

void DwarfIndex::add_spans(Dwarf_Die die, std::vector<Span>& spans) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    // Linkers move the functions that they drop to address 0, or 1.
    if (start > 1 && start < end) spans.push_back({{start, end}, die});
  }
}

void DwarfIndex::add_functions(Dwarf_Die parent, int depth, std::vector<Span>& spans) {
  find_child(parent, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_spans(child, spans);
    if ((is_scope(tag) || tag == DW_TAG_lexical_block) && depth < kDeepest) {
      add_functions(child, depth + 1, spans);
    }
    return false;
  });
}

void DwarfIndex::sort(std::vector<Span>& spans) {
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.range.start < b.range.start; });
}

const DwarfIndex::Span* DwarfIndex::find(const std::vector<Span>& spans, uint64_t address) {
  // Spans overlap where a linker has kept one copy of a function that many units describe.
  constexpr int kMostOverlaps = 64;
  auto next = std::upper_bound(spans.begin(), spans.end(), address,
                               [](uint64_t a, const Span& span) { return a < span.range.start; });
  const Span* first = nullptr;
  for (int passed = 0; next != spans.begin() && passed < kMostOverlaps; ++passed) {
    --next;
    if (first && next->range.start != first->range.start) break;
    if (next->range.contains(address)) first = &*next;
  }
  return first;
}

DwarfIndex::Unit& DwarfIndex::unit_of(Dwarf_Die skeleton) {
  const auto [entry, added] = read_units_.try_emplace(skeleton.addr, Unit{skeleton});
  Unit& unit = entry->second;
  if (!added) return unit;
  uint8_t type = 0;
  dwarf_cu_info(skeleton.cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
  if (type == DW_UT_skeleton) {
    const char* name = text_of(skeleton, DW_AT_dwo_name);
    if (!name) name = text_of(skeleton, DW_AT_GNU_dwo_name);
    auto file = name ? open_named_(whole_path(skeleton, name)) : std::nullopt;
    // Each is kept, so together they get one budget.
    if (file) file->set_budget(kDwarfBudget - split_bytes_);
    const auto split = file ? link_split_unit(skeleton, name, *file, excerpt_) : std::nullopt;
    if (file && split) split_bytes_ = kDwarfBudget - file->budget();
    lacks_split_units_ = lacks_split_units_ || !split;
    unit.die = split.value_or(skeleton);
  }
  add_functions(unit.die, 0, unit.functions);
  sort(unit.functions);
  return unit;
}

const std::string& DwarfIndex::name_of(Dwarf_Die function) {
  const auto [entry, added] = names_.try_emplace(declaration_of(function).addr);
  if (added) entry->second = function_name(function);
  return entry->second;
}

std::vector<SourceFrame> DwarfIndex::source_at(uint64_t address) {
  const Span* covering = find(units_, address);
  if (!covering) return {};
  Dwarf_Die skeleton = covering->die;
  const Unit& unit = unit_of(skeleton);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&skeleton, &files, nullptr);

  std::vector<SourceFrame> frames(1);
  if (const Span* function = find(unit.functions, address)) {
    frames.back().function = name_of(function->die);
    Dwarf_Die scope = function->die;
    for (int depth = 0; depth < kDeepest; ++depth) {
      auto call = inlined_call_at(scope, address);
      if (!call) break;
      if (is_rejoined_part(*call, std::exchange(scope, *call))) continue;
      const auto file = number_of(*call, DW_AT_call_file);
      set_position(frames.back(), skeleton,
                   file ? dwarf_filesrc(files, *file, nullptr, nullptr) : nullptr,
                   number_of(*call, DW_AT_call_line).value_or(0));
      frames.push_back({.function = name_of(*call)});
    }
  }
  int line = 0;
  Dwarf_Line* row = dwarf_getsrc_die(&skeleton, address);
  if (row && dwarf_lineno(row, &line) == 0) {
    set_position(frames.back(), skeleton, dwarf_linesrc(row, nullptr, nullptr), line);
  }
  std::reverse(frames.begin(), frames.end());
  return frames;
}

}  // namespace stacksnap
