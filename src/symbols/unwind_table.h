// A module's .eh_frame or .debug_frame: its rules for libdw, and the extents of its functions.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "symbols/excerpt.h"

namespace stacksnap {

class UnwindTable {
 public:
  // Never null, though it may hold nothing. Needs no section headers.
  static std::unique_ptr<UnwindTable> from_eh_frame(const ElfImage& image);
  // Null if there is none.
  static std::unique_ptr<UnwindTable> from_debug_frame(const ElfImage& image);

  UnwindTable(const ElfImage& image, std::vector<Section> sections, bool is_eh_frame);

  // A small file in memory, with the loaded segments' headers and this table.
  Elf* elf() const { return excerpt_.elf(); }
  Dwarf_CFI* cfi() const { return cfi_; }
  size_t size() const { return excerpt_.size(); }

  // The code that the entry for `address` covers.
  std::optional<Range> entry_at(uint64_t address);
  // For an address that has no entry: from the end of the one before to the start of the next.
  Range gap_at(uint64_t address);

 private:
  std::vector<Range>::const_iterator first_after(uint64_t address);
  std::vector<Range> list_entries() const;

  Excerpt excerpt_;
  bool is_eh_frame_;
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> owned_cfi_{nullptr, dwarf_cfi_end};
  Dwarf_CFI* cfi_ = nullptr;
  bool listed_ = false;         // most modules never need it
  std::vector<Range> entries_;  // sorted
};

}  // namespace stacksnap
