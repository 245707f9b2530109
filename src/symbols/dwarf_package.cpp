#include "symbols/dwarf_package.h"

#include <map>

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

// After this come the units' ids, their rows, a row of section numbers, the rows of offsets, and
// the rows of sizes.
struct IndexHeader {
  uint16_t version;  // 5, or 2 for GNU's extension of DWARF 4
  uint16_t padding;
  uint32_t columns;
  uint32_t rows;
  uint32_t slots;
};

constexpr const char* kOffsets = ".debug_str_offsets.dwo";
constexpr const char* kStrings = ".debug_str.dwo";
constexpr uint32_t kMostColumns = 8;
constexpr size_t kMostStringBytes = 256 << 20;

const char* section_name(uint32_t number, int version) {
  switch (number) {
    case 1:
      return ".debug_info.dwo";
    case 3:
      return ".debug_abbrev.dwo";
    case 4:
      return ".debug_line.dwo";
    case 6:
      return kOffsets;
    case 8:
      return version == 5 ? ".debug_rnglists.dwo" : nullptr;
    default:
      return nullptr;
  }
}

// The package has one table of strings, too large to copy for each unit. This returns those that
// `offsets` point to, from `start` on, and makes them point into the result.
std::optional<std::string> take_strings(std::string_view all, std::string& offsets, size_t start) {
  std::string strings;
  for (size_t at = start; at + 4 <= offsets.size(); at += 4) {
    const auto moved = static_cast<uint32_t>(strings.size());
    strings.append(string_at(all, value_at<uint32_t>(offsets, at))) += '\0';
    if (strings.size() > kMostStringBytes) return std::nullopt;
    std::memcpy(&offsets[at], &moved, sizeof moved);
  }
  return strings;
}

std::unique_ptr<Excerpt> as_file(Elf64_Ehdr header,
                                 const std::map<std::string, std::string>& parts) {
  header.e_phnum = 0;
  header.e_shoff = 0;
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  std::vector<Section> sections;
  for (const auto& [name, part] : parts) {
    sections.push_back({name, {.sh_offset = bytes.size(), .sh_size = part.size()}});
    bytes += part;
  }
  const auto image = ElfImage::parse(bytes_of(bytes));
  return image ? std::make_unique<Excerpt>(*image, std::move(sections)) : nullptr;
}

std::vector<Section> sections_of(const ElfImage& file) {
  std::vector<Section> sections = split_sections(file);
  if (const Section* index = file.section(".debug_cu_index")) sections.push_back(*index);
  return sections;
}

}  // namespace

std::vector<Section> split_sections(const ElfImage& file) {
  std::vector<Section> sections = file.sections();
  std::erase_if(sections, [](const Section& section) {
    return !section.name.ends_with(".dwo") || section.name.starts_with(".debug_loc") ||
           section.name.starts_with(".debug_mac");
  });
  return sections;
}

DwarfPackage::DwarfPackage(const ElfImage& file)
    : whole_(file, sections_of(file)),
      image_(ElfImage::parse(bytes_of(whole_.bytes()))),
      index_(section(".debug_cu_index")) {}

std::string_view DwarfPackage::section(std::string_view name) const {
  const Section* found = image_ ? image_->section(name) : nullptr;
  if (!found) return {};
  return bytes_from(whole_.bytes(), found->header.sh_offset).substr(0, found->header.sh_size);
}

// From 1; 0 if there is none.
uint64_t DwarfPackage::row_of(uint64_t id) const {
  const uint64_t slots = value_at<IndexHeader>(index_, 0).slots;
  for (uint64_t slot = 0; slot < std::min<uint64_t>(slots, index_.size() / 8); ++slot) {
    if (value_at<uint64_t>(index_, sizeof(IndexHeader) + 8 * slot) != id) continue;
    return value_at<uint32_t>(index_, sizeof(IndexHeader) + 8 * slots + 4 * slot);
  }
  return 0;
}

std::unique_ptr<Excerpt> DwarfPackage::unit(uint64_t id) const {
  const auto index = value_at<IndexHeader>(index_, 0);
  const uint64_t row = row_of(id);
  if (!image_ || (index.version != 2 && index.version != 5) || index.columns > kMostColumns ||
      row == 0 || row > index.rows) {
    return nullptr;
  }
  const std::string_view table = bytes_from(index_, sizeof index + uint64_t{12} * index.slots);
  std::map<std::string, std::string> parts;
  for (uint32_t column = 0; column < index.columns; ++column) {
    const auto cell = [&](uint64_t in_row) {
      return value_at<uint32_t>(table, 4 * (in_row * index.columns + column));
    };
    if (const char* name = section_name(cell(0), index.version)) {
      parts[name] = bytes_from(section(name), cell(row)).substr(0, cell(index.rows + row));
    }
  }
  const bool has_header = index.version == 5;
  const bool is_64_bit = has_header && value_at<uint32_t>(parts[kOffsets], 0) == UINT32_MAX;
  auto strings = take_strings(section(kStrings), parts[kOffsets], has_header ? 8 : 0);
  if (!strings || is_64_bit) return nullptr;
  parts[kStrings] = std::move(*strings);
  return as_file(image_->header(), parts);
}

}  // namespace stacksnap
