// Looks one name up among a file's dynamic symbols, as the loader does: in a few small reads.
#pragma once

#include "symbols/elf_image.h"

namespace stacksnap {

class Exports {
 public:
  // In a process's memory, the loader may have added `bias` to the addresses of the tables.
  explicit Exports(const ElfImage& image, uint64_t bias = 0);

  // Its file address, if the file defines it.
  std::optional<uint64_t> find(std::string_view name) const;

  // An entry of the dynamic section, as a number or as a file address; 0 if there is none.
  uint64_t value(int64_t tag) const;
  uint64_t address(int64_t tag) const;

 private:
  uint32_t word(uint64_t table, uint64_t index) const;
  std::optional<uint64_t> defined_as(uint64_t index, std::string_view name) const;

  const ElfImage& image_;
  uint64_t bias_;
  std::string entries_;
};

}  // namespace stacksnap
