#include "symbols/dwarf_index.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "os/mapped_file.h"
#include "symbols/dies.h"

namespace stacksnap {
namespace {

// Not the locations of variables, nor macros, which are often the larger part.
std::vector<Section> sections_for_lines(const ElfImage& image) {
  std::vector<Section> sections;
  for (const char* name :
       {"info", "abbrev", "str", "str_offsets", "addr", "line", "line_str", "ranges", "rnglists"}) {
    if (const Section* section = image.dwarf_section(name)) sections.push_back(*section);
  }
  return sections;
}

// gcc splits a function in two, and may inline the second part back into the first. It describes
// that as a call of the function by itself, made from its own declaration.
bool is_rejoined_part(Dwarf_Die call, Dwarf_Die caller) {
  const auto declared = [&](unsigned name) {
    return number_of(holder_of(call, name), name).value_or(0);
  };
  const Dwarf_Word column = declared(DW_AT_decl_column);
  return declaration_of(call).addr == declaration_of(caller).addr &&
         number_of(call, DW_AT_call_line) == declared(DW_AT_decl_line) &&
         number_of(call, DW_AT_call_column).value_or(column) == column;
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

// libdw opens the file itself, by its name, with no care for roots, links or FIFOs, and then maps
// it. So it is given an excerpt in a file of ours, whose path stands in for the name meanwhile.
// `name` is the skeleton's own text for the file that `part` stands for, and lies in `excerpt`.
std::optional<Dwarf_Die> link_split_unit(Dwarf_Die skeleton, const char* name, const Excerpt& part,
                                         const Excerpt& excerpt) {
  const Fd copy(memfd_create("dwo", MFD_CLOEXEC));
  const std::string_view bytes = part.bytes();
  if (write(copy.get(), bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size())) {
    return std::nullopt;
  }

  std::string path = copy.path() + '\0';
  const std::string_view ours = excerpt.bytes();
  const bool has_room = std::less_equal()(ours.data(), name) &&
                        std::less_equal()(name, ours.data() + ours.size() - path.size());
  if (!has_room && std::strlen(name) < path.size()) return std::nullopt;
  Dwarf_Die split{};
  std::swap_ranges(path.begin(), path.end(), const_cast<char*>(name));
  dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  std::swap_ranges(path.begin(), path.end(), const_cast<char*>(name));
  return split.addr != nullptr ? std::optional(split) : std::nullopt;
}

}  // namespace

DwarfIndex::DwarfIndex(const DebugFile& file, const ElfImage* shared, const Origin& origin,
                       const DebugFiles& debug_files)
    : origin_(origin),
      debug_files_(debug_files),
      path_(file.path),
      is_ours_(file.is_ours),
      excerpt_(file.image, sections_for_lines(file.image)) {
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

void DwarfIndex::add_functions(Dwarf_Die parent, int depth, Unit& unit) {
  find_child(parent, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) {
      const size_t before = unit.functions.size();
      add_spans(child, unit.functions);
      const bool had_code =
          dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges);
      if (had_code && unit.functions.size() == before) unit.dropped.push_back(child);
    }
    if ((is_scope(tag) || tag == DW_TAG_lexical_block) && depth < kDeepest) {
      add_functions(child, depth + 1, unit);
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

void DwarfIndex::load_packages() {
  const RootedPath module{origin_.root(), plain_path(origin_.mapping())};
  for (DebugFile& file : debug_files_.packages(origin_.tid(), module, rooted(path_))) {
    file.image.set_budget(kDwarfBudget - std::min(split_bytes_, kDwarfBudget));
    split_bytes_ += packages_.emplace_back(file.image).size();
    package_path_ = file.path;
  }
}

// libdw gives a skeleton one try, so the packages go first: they can tell whether they have it.
std::optional<Dwarf_Die> DwarfIndex::split_unit_of(Dwarf_Die skeleton) {
  const char* name = text_of(skeleton, DW_AT_dwo_name);
  if (!name) name = text_of(skeleton, DW_AT_GNU_dwo_name);
  if (!std::exchange(sought_packages_, true)) load_packages();
  // Each is kept, so together they get one budget.
  if (!name || split_bytes_ >= kDwarfBudget) return std::nullopt;
  uint64_t id = 0;
  dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  std::unique_ptr<Excerpt> part;
  for (const DwarfPackage& package : packages_) {
    if (!part) part = package.unit(id);
  }
  if (auto file =
          part ? std::nullopt : open_image(origin_.tid(), rooted(whole_path(skeleton, name)))) {
    file->set_budget(kDwarfBudget - split_bytes_);
    part = std::make_unique<Excerpt>(*file, split_sections(*file));
  }
  const auto split = part ? link_split_unit(skeleton, name, *part, excerpt_) : std::nullopt;
  if (split) split_bytes_ += part->size();
  return split;
}

DwarfIndex::Unit& DwarfIndex::unit_of(Dwarf_Die skeleton) {
  const auto [entry, added] = read_units_.try_emplace(skeleton.addr);
  Unit& unit = entry->second;
  if (!added) return unit;
  uint8_t type = 0;
  dwarf_cu_info(skeleton.cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
  const auto whole = type == DW_UT_skeleton ? split_unit_of(skeleton) : skeleton;
  lacks_split_units_ = lacks_split_units_ || !whole;
  add_functions(whole.value_or(skeleton), 0, unit);
  sort(unit.functions);
  return unit;
}

const std::string& DwarfIndex::name_of(Dwarf_Die function) {
  const auto [entry, added] = names_.try_emplace(declaration_of(function).addr);
  if (added) entry->second = function_name(function);
  return entry->second;
}

std::vector<SourceFrame> DwarfIndex::calls_at(Dwarf_Die skeleton, Dwarf_Die& scope,
                                              uint64_t address) {
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&skeleton, &files, nullptr);
  std::vector<SourceFrame> frames{{.function = name_of(scope)}};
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
  std::reverse(frames.begin(), frames.end());
  return frames;
}

std::vector<SourceFrame> DwarfIndex::source_at(uint64_t address) {
  const Span* covering = find(units_, address);
  if (!covering) return {};
  Dwarf_Die skeleton = covering->die;
  std::vector<SourceFrame> frames(1);
  if (const Span* function = find(unit_of(skeleton).functions, address)) {
    Dwarf_Die scope = function->die;
    frames = calls_at(skeleton, scope, address);
  }
  set_position(frames.front(), skeleton, dwarf_getsrc_die(&skeleton, address));
  return frames;
}

}  // namespace stacksnap
