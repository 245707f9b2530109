// Lines and inlined calls, from DWARF.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "symbols/excerpt.h"
#include "symbols/source_frame.h"

namespace stacksnap {

// libdw's own look-ups need .debug_aranges, which clang leaves out, and lose their way in the
// namespaces of clang and Rust and in the output of LTO. So units and functions are indexed here.
class DwarfIndex {
 public:
  // Opens a file that the DWARF names, inside the root that it belongs to.
  using OpenNamed = std::function<std::optional<ElfImage>(const std::string& path)>;

  // `shared` is the file that dwz moved a part of it to, or null.
  DwarfIndex(const ElfImage& image, const ElfImage* shared, OpenNamed open_named);

  bool readable() const { return !units_.empty(); }
  // Whether a unit that was asked about has its functions in a .dwo file that cannot be found.
  bool lacks_split_units() const { return lacks_split_units_; }
  size_t size() const;

  // Empty if no unit covers `address`.
  std::vector<SourceFrame> source_at(uint64_t address);

 private:
  struct Span {
    Range range;
    Dwarf_Die die;
  };
  struct Unit {
    Dwarf_Die die;  // where its functions are: in a .dwo file, if it is split
    std::vector<Span> functions;
  };

  static void add_spans(Dwarf_Die die, std::vector<Span>& spans);
  static void add_functions(Dwarf_Die parent, int depth, std::vector<Span>& spans);
  static void sort(std::vector<Span>& spans);
  static const Span* find(const std::vector<Span>& spans, uint64_t address);
  Unit& unit_of(Dwarf_Die skeleton);
  const std::string& name_of(Dwarf_Die function);

  OpenNamed open_named_;
  std::unique_ptr<Excerpt> shared_;
  Excerpt excerpt_;
  std::vector<Span> units_;
  std::unordered_map<const void*, Unit> read_units_;
  std::unordered_map<const void*, std::string> names_;  // by declaration
  uint64_t split_bytes_ = 0;
  bool lacks_split_units_ = false;
};

}  // namespace stacksnap
