#include "symbols/elf_image.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

constexpr uint64_t kLargestNote = 1 << 16;
constexpr size_t kLongestSectionName = 64;
// The kernel runs a file whatever these are, and the tracer parses executables.
constexpr uint64_t kMostSectionNameBytes = 1 << 20;
constexpr size_t kMostSegments = 1024;
// More than this is not allocated until its last byte has been seen.
constexpr uint64_t kLargestUnchecked = 1 << 16;

template <typename Entry>
std::vector<Entry> entries_of(std::string_view bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i] = value_at<Entry>(bytes, i * sizeof(Entry));
  return entries;
}

std::string build_id_in(std::string_view notes, uint64_t alignment) {
  const auto padded = [&](uint64_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto note = value_at<Elf64_Nhdr>(notes, 0);
    const uint64_t body = padded(sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && string_at(notes, sizeof note) == "GNU") {
      return to_hex(bytes_from(notes, body).substr(0, note.n_descsz));
    }
    notes = bytes_from(notes, padded(body + note.n_descsz));
  }
  return {};
}

bool has_contents(const Section& section) {
  return section.header.sh_type != SHT_NOBITS && section.header.sh_size > 0;
}

template <typename Items, typename Test>
auto first_of(const Items& items, Test test) -> decltype(&*items.begin()) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

ByteSource bytes_of(std::string_view buffer) {
  return [buffer](uint64_t offset, std::span<uint8_t> into) {
    return bytes_from(buffer, offset).copy(reinterpret_cast<char*>(into.data()), into.size());
  };
}

std::optional<ElfImage> ElfImage::parse(ByteSource source) {
  if (!source) return std::nullopt;
  ElfImage image;
  image.source_ = std::move(source);
  const auto header = value_at<Elf64_Ehdr>(image.contents(0, sizeof(Elf64_Ehdr)), 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_phnum > kMostSegments) {
    return std::nullopt;
  }
  image.header_ = header;
  image.segments_ =
      entries_of<Elf64_Phdr>(image.contents(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
  if (header.e_shoff != 0) image.read_sections();
  return image;
}

void ElfImage::read_sections() {
  const auto headers =
      entries_of<Elf64_Shdr>(contents(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr)));
  if (header_.e_shstrndx >= headers.size()) return;
  const Elf64_Shdr& table = headers[header_.e_shstrndx];
  const std::string names =
      contents(table.sh_offset, std::min(table.sh_size, kMostSectionNameBytes));
  for (const Elf64_Shdr& header : headers) {
    const auto name = bytes_from(names, header.sh_name).substr(0, kLongestSectionName);
    sections_.push_back({std::string(string_at(name, 0)), header});
  }
}

const Elf64_Phdr* ElfImage::segment(uint32_t type) const {
  return first_of(segments_, [&](const Elf64_Phdr& s) { return s.p_type == type && s.p_filesz; });
}

const Section* ElfImage::section(std::string_view name) const {
  return first_of(sections_, [&](const Section& s) { return s.name == name && has_contents(s); });
}

const Section* ElfImage::section(uint32_t type) const {
  return first_of(sections_,
                  [&](const Section& s) { return s.header.sh_type == type && has_contents(s); });
}

const Section* ElfImage::dwarf_section(std::string_view name) const {
  const Section* plain = section(".debug_" + std::string(name));
  return plain ? plain : section(".zdebug_" + std::string(name));
}

const Section* ElfImage::linked_to(const Section& section) const {
  return section.header.sh_link < sections_.size() ? &sections_[section.header.sh_link] : nullptr;
}

bool ElfImage::has_bytes(uint64_t offset, uint64_t size) const {
  uint8_t last = 0;
  return size > 0 && offset + size > offset && source_(offset + size - 1, {&last, 1}) == 1;
}

bool ElfImage::afford(uint64_t size) const {
  const bool fits = size <= budget_;
  budget_ -= fits ? size : 0;
  over_budget_ = over_budget_ || !fits;
  return fits;
}

std::string ElfImage::contents(uint64_t offset, uint64_t size) const {
  if ((size > kLargestUnchecked && !has_bytes(offset, size)) || !afford(size)) return {};
  std::string bytes = table_buffer(size);
  if (source_(offset, {reinterpret_cast<uint8_t*>(bytes.data()), size}) != size) return {};
  return bytes;
}

std::string ElfImage::contents(const Section* section) const {
  if (!section || !has_contents(*section)) return {};
  return contents(section->header.sh_offset, section->header.sh_size);
}

std::string ElfImage::loaded(uint64_t address, uint64_t size) const {
  const Elf64_Phdr* segment = segment_at_address(segments_, address);
  if (!segment) return {};
  const uint64_t skipped = address - segment->p_vaddr;
  return contents(segment->p_offset + skipped, std::min(size, segment->p_filesz - skipped));
}

std::string ElfImage::build_id() const {
  const auto id_at = [&](uint64_t offset, uint64_t size, uint64_t alignment) {
    return build_id_in(contents(offset, std::min(size, kLargestNote)), alignment == 8 ? 8 : 4);
  };
  // Sections first: the program headers of a debug file describe the file that it came from.
  for (const auto& [name, header] : sections_) {
    if (header.sh_type != SHT_NOTE) continue;
    std::string id = id_at(header.sh_offset, header.sh_size, header.sh_addralign);
    if (!id.empty()) return id;
  }
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    std::string id = id_at(segment.p_offset, segment.p_filesz, segment.p_align);
    if (!id.empty()) return id;
  }
  return {};
}

const Elf64_Phdr* segment_at_address(std::span<const Elf64_Phdr> segments, uint64_t address) {
  return first_of(segments, [&](const Elf64_Phdr& s) {
    return s.p_type == PT_LOAD && address - s.p_vaddr < s.p_filesz;
  });
}

const Elf64_Phdr* segment_at_offset(std::span<const Elf64_Phdr> segments, uint64_t offset) {
  return first_of(segments, [&](const Elf64_Phdr& s) {
    return s.p_type == PT_LOAD && offset - s.p_offset < s.p_filesz;
  });
}

std::string table_buffer(size_t size) {
  constexpr uintptr_t kHugePage = 2 << 20;
  std::string bytes;
  bytes.reserve(size >= kHugePage ? size + kHugePage : size);
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (start + kHugePage - 1) & ~(kHugePage - 1);
  if (size >= kHugePage)
    madvise(reinterpret_cast<void*>(first),
            (start + size + kHugePage / 2 - first) & ~(kHugePage - 1), MADV_HUGEPAGE);
  bytes.resize(size);
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint8_t byte : bytes) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

}  // namespace stacksnap
