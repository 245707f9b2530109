// Lines and inlined calls, from DWARF.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "symbols/code_table.h"
#include "symbols/debug_files.h"
#include "symbols/dwarf_package.h"
#include "symbols/origin.h"

namespace stacksnap {

// libdw's own look-ups need .debug_aranges, which clang leaves out, and lose their way in the
// namespaces of clang and Rust and in the output of LTO. So units and functions are indexed here.
class DwarfIndex {
 public:
  // `shared` is the file that dwz moved a part of it to, or null. The last two must outlive it:
  // they lead to the files of split units.
  DwarfIndex(const DebugFile& file, const ElfImage* shared, const Origin& origin,
             const DebugFiles& debug_files);

  bool readable() const { return !units_.empty(); }
  // Whether a unit that was asked about has its functions in a .dwo file that cannot be found.
  bool lacks_split_units() const { return lacks_split_units_; }
  // A .dwp file in which they were sought; empty if there is none.
  const std::string& package_path() const { return package_path_; }
  size_t size() const;

  // Empty if no unit covers `address`.
  std::vector<SourceFrame> source_at(uint64_t address);

  // For code that several functions share, in dwarf_twins.cpp.
  // The source as the function `name` has it, and never as its twins do. Empty if that is unknown.
  std::vector<SourceFrame> twin_source_at(uint64_t address, const std::string& name,
                                          std::span<const std::string> twins);
  // The function that `caller` names in the call that returns to an address. Empty if unknown.
  // With no `caller`, any function there will do.
  std::string callee_before(uint64_t return_address, const std::string& caller);

 private:
  struct Span {
    Range range;
    Dwarf_Die die;
  };
  struct Unit {
    std::vector<Span> functions;
    std::vector<Dwarf_Die> dropped;  // functions whose code the linker left out, or folded
  };

  static void add_spans(Dwarf_Die die, std::vector<Span>& spans);
  static void add_functions(Dwarf_Die parent, int depth, Unit& unit);
  static void sort(std::vector<Span>& spans);
  static const Span* find(const std::vector<Span>& spans, uint64_t address);
  static std::vector<Dwarf_Die> find_all(const std::vector<Span>& spans, uint64_t address);
  // The inlined calls and then `scope`, which becomes the innermost of them. That has no line yet.
  std::vector<SourceFrame> calls_at(Dwarf_Die skeleton, Dwarf_Die& scope, uint64_t address);
  RootedPath rooted(const std::string& path) const {
    return {is_ours_ ? "/" : origin_.root(), path};
  }
  void load_packages();
  std::optional<Dwarf_Die> split_unit_of(Dwarf_Die skeleton);
  Unit& unit_of(Dwarf_Die skeleton);
  const std::string& name_of(Dwarf_Die function);

  const Origin& origin_;
  const DebugFiles& debug_files_;
  std::string path_;
  bool is_ours_;
  bool sought_packages_ = false;
  std::list<DwarfPackage> packages_;
  std::string package_path_;
  std::unique_ptr<Excerpt> shared_;
  Excerpt excerpt_;
  std::vector<Span> units_;
  std::unordered_map<const void*, Unit> read_units_;
  std::unordered_map<const void*, std::string> names_;  // by declaration
  uint64_t split_bytes_ = 0;
  bool lacks_split_units_ = false;
};

}  // namespace stacksnap
