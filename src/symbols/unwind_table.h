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

  Elf* elf() const { return excerpt_.elf(); }
  Dwarf_CFI* cfi() const { return cfi_; }
  size_t size() const { return excerpt_.size(); }

  // The code that the entry for `address` covers.
  std::optional<Range> entry_at(uint64_t address);

 private:
  std::vector<Range> list_entries() const;

  Excerpt excerpt_;
  bool is_eh_frame_;
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> owned_cfi_{nullptr, dwarf_cfi_end};
  Dwarf_CFI* cfi_ = nullptr;
  std::optional<std::vector<Range>> entries_;  // sorted, at first need
};

}  // namespace stacksnap
