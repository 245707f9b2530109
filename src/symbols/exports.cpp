#include "symbols/exports.h"

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

constexpr int kLongestChain = 256;

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const uint8_t c : name) hash = hash * 33 + c;
  return hash;
}

uint32_t sysv_hash(std::string_view name) {
  uint32_t hash = 0;
  for (const uint8_t c : name) {
    hash = hash * 16 + c;
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

}  // namespace

Exports::Exports(const ElfImage& image, uint64_t bias) : image_(image), bias_(bias) {
  if (const Elf64_Phdr* segment = image.segment(PT_DYNAMIC)) {
    entries_ = image.loaded(segment->p_vaddr, std::min<uint64_t>(segment->p_filesz, 64 << 10));
  }
}

uint64_t Exports::value(int64_t tag) const {
  for (size_t at = 0; at < entries_.size(); at += sizeof(Elf64_Dyn)) {
    const auto entry = value_at<Elf64_Dyn>(entries_, at);
    if (entry.d_tag == tag || entry.d_tag == DT_NULL)
      return entry.d_tag == tag ? entry.d_un.d_val : 0;
  }
  return 0;
}

// glibc relocates these in place; musl does not, nor does anything in the vdso.
uint64_t Exports::address(int64_t tag) const {
  const uint64_t found = value(tag);
  return found == 0 || segment_at_address(image_.segments(), found) ? found : found - bias_;
}

uint32_t Exports::word(uint64_t table, uint64_t index) const {
  return value_at<uint32_t>(image_.loaded(table + 4 * index, 4), 0);
}

std::optional<uint64_t> Exports::defined_as(uint64_t index, std::string_view name) const {
  const auto symbol = value_at<Elf64_Sym>(
      image_.loaded(address(DT_SYMTAB) + index * sizeof(Elf64_Sym), sizeof(Elf64_Sym)), 0);
  if (symbol.st_shndx == SHN_UNDEF) return std::nullopt;
  const std::string text = image_.loaded(address(DT_STRTAB) + symbol.st_name, name.size() + 1);
  return string_at(text, 0) == name ? std::optional(symbol.st_value) : std::nullopt;
}

std::optional<uint64_t> Exports::find(std::string_view name) const {
  const uint64_t gnu = address(DT_GNU_HASH);
  const uint64_t table = gnu != 0 ? gnu : address(DT_HASH);
  const uint32_t buckets = table != 0 ? word(table, 0) : 0;
  if (buckets == 0) return std::nullopt;
  const uint32_t hash = gnu != 0 ? gnu_hash(name) : sysv_hash(name);
  const uint64_t head = gnu != 0 ? 4 + uint64_t{2} * word(table, 2) : 2;
  const uint32_t first = gnu != 0 ? word(table, 1) : 0;
  uint32_t index = word(table, head + hash % buckets);
  for (int step = 0; index != 0 && index >= first && step < kLongestChain; ++step) {
    // GNU's has the symbol's hash, and in the low bit the end of the chain. The other has the next.
    const uint32_t link = word(table, head + buckets + index - first);
    if (gnu == 0 || (link | 1) == (hash | 1)) {
      if (const auto found = defined_as(index, name)) return found;
    }
    index = gnu == 0 ? link : (link & 1) != 0 ? 0 : index + 1;
  }
  return std::nullopt;
}

}  // namespace stacksnap
