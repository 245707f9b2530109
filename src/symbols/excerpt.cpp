#include "symbols/excerpt.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

#include <cstring>

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

constexpr uint64_t kKeptFlags = SHF_ALLOC | SHF_COMPRESSED;

constexpr uint32_t kZstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack

Elf64_Chdr compression_of(const ElfImage& image, const Elf64_Shdr& section) {
  if (!(section.sh_flags & SHF_COMPRESSED)) return {};
  return value_at<Elf64_Chdr>(image.contents(section.sh_offset, sizeof(Elf64_Chdr)), 0);
}

// libdw would keep the compressed bytes beside the plain ones, and may not know zstd, so they are
// inflated on the way in. Other kinds are left to it.
std::optional<uint64_t> inflated_size(const ElfImage& image, const Elf64_Shdr& section) {
  const Elf64_Chdr header = compression_of(image, section);
  if (header.ch_type != ELFCOMPRESS_ZLIB && header.ch_type != kZstd) return std::nullopt;
  const uint64_t best_ratio = header.ch_type == kZstd ? 32768 : 1032;
  const bool sane = header.ch_size <= std::min<uint64_t>(section.sh_size * best_ratio, UINT32_MAX);
  return sane ? std::optional(header.ch_size) : std::nullopt;
}

// What it will take in memory, once libdw has it.
uint64_t bytes_needed(const ElfImage& image, const Section& section) {
  const bool old_style = section.name.starts_with(".zdebug");
  const uint64_t size = section.header.sh_size;
  if (!old_style && !(section.header.sh_flags & SHF_COMPRESSED)) return size;
  const std::string head = image.contents(section.header.sh_offset, sizeof(Elf64_Chdr));
  return std::max(size, old_style ? be64toh(value_at<uint64_t>(head, 4))
                                  : value_at<Elf64_Chdr>(head, 0).ch_size);
}

// A linker that compresses in parallel writes several frames, one after another.
size_t inflate_zstd(const ElfImage& image, const Elf64_Shdr& section, std::span<uint8_t> into) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::vector<uint8_t> chunk(1 << 16);
  ZSTD_outBuffer out{into.data(), into.size(), 0};
  size_t unfinished = 1;
  for (uint64_t at = sizeof(Elf64_Chdr); stream && at < section.sh_size;) {
    chunk.resize(std::min<uint64_t>(chunk.size(), section.sh_size - at));
    ZSTD_inBuffer in{chunk.data(), image.read(section.sh_offset + at, chunk), 0};
    const size_t before = out.pos;
    unfinished = ZSTD_decompressStream(stream.get(), &out, &in);
    if (ZSTD_isError(unfinished) || (in.pos == 0 && out.pos == before)) return 0;
    at += in.pos;
  }
  return unfinished == 0 ? out.pos : 0;
}

// Returns its size, or 0 if it is damaged.
size_t inflate_section(const ElfImage& image, const Elf64_Shdr& section, std::span<uint8_t> into) {
  if (compression_of(image, section).ch_type == kZstd) return inflate_zstd(image, section, into);
  z_stream stream{.next_out = into.data(), .avail_out = static_cast<uInt>(into.size())};
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::vector<uint8_t> chunk(1 << 16);
  int result = inflateInit(&stream);
  while (result == Z_OK) {
    stream.next_in = chunk.data();
    stream.avail_in = image.read(section.sh_offset + sizeof(Elf64_Chdr) + stream.total_in, chunk);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  return result == Z_STREAM_END ? stream.total_out : 0;
}

}  // namespace

Excerpt::Excerpt(const ElfImage& image, std::vector<Section> sections) {
  std::erase_if(sections, [&](const Section& section) {
    return !image.has_bytes(section.header.sh_offset, section.header.sh_size);
  });
  // All or none, since a part of the DWARF is of no use.
  uint64_t cost = 0;
  for (const Section& section : sections)
    cost += std::min(bytes_needed(image, section), 2 * kDwarfBudget);
  if (!image.afford(cost)) sections.clear();
  count_ = sections.size();
  size_t total = 0;
  const auto reserve = [&](size_t size) {
    return std::exchange(total, (total + size + 15) & ~size_t{15});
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
    const auto inflated = inflated_size(image, section.header);
    const uint64_t size = inflated.value_or(section.header.sh_size);
    headers.push_back({.sh_name = static_cast<uint32_t>(names.size()),
                       .sh_type = SHT_PROGBITS,
                       .sh_flags = section.header.sh_flags & (inflated ? SHF_ALLOC : kKeptFlags),
                       .sh_addr = section.header.sh_addr,
                       .sh_offset = reserve(size),
                       .sh_size = size,
                       .sh_addralign = 1});
    names += section.name + '\0';
  }
  headers.push_back(
      {.sh_type = SHT_STRTAB, .sh_offset = reserve(names.size()), .sh_size = names.size()});
  header.e_shnum = headers.size();
  header.e_shstrndx = headers.size() - 1;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shoff = reserve(headers.size() * sizeof(Elf64_Shdr));

  bytes_ = table_buffer(total);
  const auto put = [&](uint64_t offset, const auto& items) {
    if (!items.empty()) std::memcpy(&bytes_[offset], items.data(), items.size() * sizeof items[0]);
  };
  for (size_t i = 0; i < sections.size(); ++i) {
    const Elf64_Shdr& original = sections[i].header;
    Elf64_Shdr& copy = headers[i + 1];
    const std::span into(reinterpret_cast<uint8_t*>(&bytes_[copy.sh_offset]), copy.sh_size);
    copy.sh_size = copy.sh_flags == (original.sh_flags & kKeptFlags)
                       ? image.read(original.sh_offset, into)
                       : inflate_section(image, original, into);
  }
  put(0, std::span(&header, 1));
  put(header.e_phoff, segments);
  put(headers.back().sh_offset, names);
  put(header.e_shoff, headers);

  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(bytes_.data(), bytes_.size()));
}

Dwarf* Excerpt::dwarf() {
  if (elf_ && !dwarf_) dwarf_.reset(dwarf_begin_elf(elf(), DWARF_C_READ, nullptr));
  return dwarf_.get();
}

}  // namespace stacksnap
