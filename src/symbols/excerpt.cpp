#include "symbols/excerpt.h"

#include <cstring>

namespace stacksnap {

Excerpt::Excerpt(const ElfImage& image, std::vector<Section> sections) {
  std::erase_if(sections, [&](const Section& section) {
    return !image.has_bytes(section.header.sh_offset, section.header.sh_size);
  });
  const auto reserve = [&](size_t size) {
    return std::exchange(size_, (size_ + size + 15) & ~size_t{15});
  };

  Elf64_Ehdr header = image.header();
  reserve(sizeof header);
  std::vector<Elf64_Phdr> segments = image.segments();
  // libdw would follow the others to offsets that mean nothing here.
  std::erase_if(segments, [](const Elf64_Phdr& segment) { return segment.p_type != PT_LOAD; });
  header.e_phnum = segments.size();
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phoff = reserve(segments.size() * sizeof(Elf64_Phdr));

  std::string names(1, '\0');
  std::vector<Elf64_Shdr> headers(1);
  for (const Section& section : sections) {
    headers.push_back({.sh_name = static_cast<uint32_t>(names.size()),
                       .sh_type = SHT_PROGBITS,
                       .sh_flags = section.header.sh_flags & (SHF_ALLOC | SHF_COMPRESSED),
                       .sh_addr = section.header.sh_addr,
                       .sh_offset = reserve(section.header.sh_size),
                       .sh_size = section.header.sh_size,
                       .sh_addralign = 1});
    names += section.name + '\0';
  }
  headers.push_back(
      {.sh_type = SHT_STRTAB, .sh_offset = reserve(names.size()), .sh_size = names.size()});
  header.e_shnum = headers.size();
  header.e_shstrndx = headers.size() - 1;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shoff = reserve(headers.size() * sizeof(Elf64_Shdr));

  bytes_ = std::make_unique<uint8_t[]>(size_);
  const auto put = [&](uint64_t offset, const auto& items) {
    if (!items.empty()) std::memcpy(&bytes_[offset], items.data(), items.size() * sizeof items[0]);
  };
  for (size_t i = 0; i < sections.size(); ++i) {
    Elf64_Shdr& copy = headers[i + 1];
    copy.sh_size =
        image.read(sections[i].header.sh_offset, {&bytes_[copy.sh_offset], copy.sh_size});
  }
  put(0, std::span(&header, 1));
  put(header.e_phoff, segments);
  put(headers.back().sh_offset, names);
  put(header.e_shoff, headers);

  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(reinterpret_cast<char*>(bytes_.get()), size_));
}

Dwarf* Excerpt::dwarf() {
  if (!dwarf_) {
    dwarf_.emplace(elf_ ? dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr) : nullptr, dwarf_end);
  }
  return dwarf_->get();
}

}  // namespace stacksnap
