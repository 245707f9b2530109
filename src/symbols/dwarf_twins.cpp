// What DWARF can tell of twins: functions with the same code, of which one copy was kept. gold
// points the DIEs of all of them at that copy, and lld only one. Both point every line table there.
#include <algorithm>

#include "symbols/dies.h"
#include "symbols/dwarf_index.h"

namespace stacksnap {
namespace {

std::optional<Dwarf_Die> origin_of_call(Dwarf_Die scope, uint64_t return_address, int depth) {
  std::optional<Dwarf_Die> origin;
  find_child(scope, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
      const bool standard = tag == DW_TAG_call_site;
      Dwarf_Attribute attribute;
      Dwarf_Addr address = 0;
      dwarf_formaddr(dwarf_attr(&child, standard ? DW_AT_call_return_pc : DW_AT_low_pc, &attribute),
                     &address);
      if (address != return_address) return false;
      origin = linked_die(child, standard ? DW_AT_call_origin : DW_AT_abstract_origin);
      if (!origin) origin = linked_die(child, DW_AT_abstract_origin);
    } else if (tag != DW_TAG_subprogram && depth < kDeepest) {
      origin = origin_of_call(child, return_address, depth + 1);
    }
    return origin.has_value();
  });
  return origin;
}

// How many lines after the start of `function` a row is. None if it is not after it.
std::optional<uint64_t> distance(Dwarf_Die skeleton, Dwarf_Die function, Dwarf_Line* row) {
  Dwarf_Files* files = nullptr;
  int line = 0;
  dwarf_getsrcfiles(&skeleton, &files, nullptr);
  dwarf_lineno(row, &line);
  const auto number = number_of(holder_of(function, DW_AT_decl_file), DW_AT_decl_file);
  const auto first = number_of(holder_of(function, DW_AT_decl_line), DW_AT_decl_line);
  const char* file = number ? dwarf_filesrc(files, *number, nullptr, nullptr) : nullptr;
  const char* rows_file = dwarf_linesrc(row, nullptr, nullptr);
  if (!file || !rows_file || !first || static_cast<uint64_t>(line) < *first ||
      whole_path(skeleton, file) != whole_path(skeleton, rows_file)) {
    return std::nullopt;
  }
  return line - *first;
}

// libdw mixes the twins' rows. One belongs to the function that starts nearest above its line.
Dwarf_Line* own_row(Dwarf_Die skeleton, Dwarf_Die function, std::span<const Dwarf_Die> rivals,
                    uint64_t address) {
  Dwarf_Line* nearest = dwarf_getsrc_die(&skeleton, address);
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;
  Dwarf_Addr wanted = 0;
  if (rivals.empty()) return nearest;
  if (dwarf_lineaddr(nearest, &wanted) != 0 || dwarf_getsrclines(&skeleton, &rows, &count) != 0) {
    return nullptr;
  }
  while (count-- > 0) {
    Dwarf_Line* row = dwarf_onesrcline(rows, count);
    Dwarf_Addr at = 0;
    bool ends = false;
    dwarf_lineaddr(row, &at);
    dwarf_lineendsequence(row, &ends);
    const auto own = at == wanted && !ends ? distance(skeleton, function, row) : std::nullopt;
    if (own && std::ranges::none_of(rivals, [&](const Dwarf_Die& rival) {
          return distance(skeleton, rival, row).value_or(UINT64_MAX) < *own;
        })) {
      return row;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<Dwarf_Die> DwarfIndex::find_all(const std::vector<Span>& spans, uint64_t address) {
  constexpr size_t kMost = 64;
  std::vector<Dwarf_Die> dies;
  for (const Span& span : spans) {
    if (span.range.start > address || dies.size() == kMost) break;
    if (span.range.contains(address)) dies.push_back(span.die);
  }
  return dies;
}

std::vector<SourceFrame> DwarfIndex::twin_source_at(uint64_t address, const std::string& name,
                                                    std::span<const std::string> twins) {
  for (Dwarf_Die& skeleton : find_all(units_, address)) {
    const Unit& unit = unit_of(skeleton);
    std::vector<Dwarf_Die> functions = find_all(unit.functions, address);
    functions.insert(functions.end(), unit.dropped.begin(), unit.dropped.end());
    std::optional<Dwarf_Die> own;
    std::vector<Dwarf_Die> rivals;
    for (const Dwarf_Die& function : functions) {
      const std::string& its_name = name_of(function);
      if (its_name == name && !own) {
        own = function;
      } else if (std::ranges::binary_search(twins, its_name)) {
        rivals.push_back(function);
      }
    }
    if (!own) continue;
    // A twin that was dropped has no addresses for its inlined calls, so inside one it has no line.
    const Span* kept = find(unit.functions, address);
    const bool is_dropped = std::ranges::count(unit.dropped, own->addr, &Dwarf_Die::addr) != 0;
    if (is_dropped && !kept) continue;
    Dwarf_Die scope = is_dropped ? kept->die : *own;
    std::vector<SourceFrame> frames = calls_at(skeleton, scope, address);
    if (is_dropped && frames.size() > 1) continue;
    frames.back().function = name;
    set_position(frames.front(), skeleton,
                 own_row(skeleton, is_dropped ? *own : scope, rivals, address));
    return frames;
  }
  return {};
}

std::string DwarfIndex::callee_before(uint64_t return_address, const std::string& caller) {
  for (const Dwarf_Die& skeleton : find_all(units_, return_address - 1)) {
    for (const Dwarf_Die& function : find_all(unit_of(skeleton).functions, return_address - 1)) {
      if (!caller.empty() && name_of(function) != caller) continue;
      if (const auto origin = origin_of_call(function, return_address, 0)) return name_of(*origin);
    }
  }
  return {};
}

}  // namespace stacksnap
