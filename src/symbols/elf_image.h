// The headers of a 64-bit ELF file, and its contents on demand. The bytes may come from a file, a
// buffer or a process's memory, which libelf could not read without mapping or copying it all.
#pragma once

#include <elf.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

struct Section {
  std::string name;
  Elf64_Shdr header{};

  Range range() const { return {header.sh_addr, header.sh_addr + header.sh_size}; }
};

// Returns how many bytes there were at an offset in the file.
using ByteSource = std::function<size_t(uint64_t offset, std::span<uint8_t> into)>;

// Of an Fd or a TargetFile.
template <typename File>
ByteSource bytes_in_file(File file) {
  return [shared = std::make_shared<const File>(std::move(file))](
             uint64_t offset, std::span<uint8_t> into) { return shared->read_at(offset, into); };
}
// The buffer must outlive what is returned.
ByteSource bytes_of(std::string_view buffer);

// The most that is read into memory of one file: for names and unwinding, and for its DWARF. A
// sparse file can claim a table of any size at no cost to its maker.
constexpr uint64_t kTableBudget = uint64_t{1} << 30;
constexpr uint64_t kDwarfBudget = uint64_t{2} << 30;

class ElfImage {
 public:
  // None unless it is little-endian, 64-bit ELF. Sections are optional.
  static std::optional<ElfImage> parse(ByteSource source);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Section>& sections() const { return sections_; }

  // The first one that has contents; null if there is none.
  const Elf64_Phdr* segment(uint32_t type) const;
  const Section* section(std::string_view name) const;
  const Section* section(uint32_t type) const;
  // ".debug_line" for "line", or ".zdebug_line" as old tools called it when compressed.
  const Section* dwarf_section(std::string_view name) const;
  const Section* linked_to(const Section& section) const;

  size_t read(uint64_t offset, std::span<uint8_t> into) const { return source_(offset, into); }
  // Whether the file reaches that far: to be asked before making room for much.
  bool has_bytes(uint64_t offset, uint64_t size) const;
  // Takes `size` from the budget, if there is that much left.
  bool afford(uint64_t size) const;
  bool over_budget() const { return over_budget_; }
  void set_budget(uint64_t size) { budget_ = size; }
  // Empty unless all of it can be read and afforded.
  std::string contents(uint64_t offset, uint64_t size) const;
  std::string contents(const Section* section) const;
  // What is loaded at a file address, cut at the end of its segment.
  std::string loaded(uint64_t address, uint64_t size) const;

  // In hex; empty if there is none.
  std::string build_id() const;

 private:
  void read_sections();

  ByteSource source_;
  mutable uint64_t budget_ = kTableBudget;
  mutable bool over_budget_ = false;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Section> sections_;
};

// The loaded segment whose bytes in the file include `address`, or `offset`; null if none does.
const Elf64_Phdr* segment_at_address(std::span<const Elf64_Phdr> segments, uint64_t address);
const Elf64_Phdr* segment_at_offset(std::span<const Elf64_Phdr> segments, uint64_t offset);

// `size` zero bytes. When there are megabytes, faulting them in page by page would cost more than
// reading a table into them.
std::string table_buffer(size_t size);

std::string to_hex(std::string_view bytes);

}  // namespace stacksnap
