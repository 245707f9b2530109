#include "symbols/unwind_table.h"

#include <dwarf.h>

#include <algorithm>
#include <unordered_map>

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

template <typename Number>
uint64_t take_number(std::string_view& bytes) {
  const auto value = value_at<Number>(bytes, 0);
  bytes = bytes_from(bytes, sizeof value);
  return static_cast<uint64_t>(value);
}

// Removes and returns a pointer in a DW_EH_PE encoding, which stands at address `here`.
uint64_t take_pointer(std::string_view& bytes, uint8_t encoding, uint64_t here = 0) {
  const uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? here : 0;
  switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
      return base + take_varint(bytes);
    case DW_EH_PE_udata2:
      return base + take_number<uint16_t>(bytes);
    case DW_EH_PE_sdata2:
      return base + take_number<int16_t>(bytes);
    case DW_EH_PE_udata4:
      return base + take_number<uint32_t>(bytes);
    case DW_EH_PE_sdata4:
      return base + take_number<int32_t>(bytes);
    default:
      return base + take_number<uint64_t>(bytes);
  }
}

// How the entries that belong to `cie` write their addresses.
uint8_t address_encoding(const Dwarf_CIE& cie) {
  std::string_view data(reinterpret_cast<const char*>(cie.augmentation_data),
                        cie.augmentation_data ? cie.augmentation_data_size : 0);
  for (const char letter : std::string_view(cie.augmentation)) {
    if (letter != 'R' && letter != 'L' && letter != 'P') continue;
    const auto encoding = static_cast<uint8_t>(take_number<uint8_t>(data));
    if (letter == 'R') return encoding;
    if (letter == 'P') take_pointer(data, encoding);
  }
  return DW_EH_PE_absptr;
}

// Without section headers, the index says where the table starts, and its entries where it ends.
std::vector<Section> find_by_segment(const ElfImage& image) {
  const Elf64_Phdr* index = image.segment(PT_GNU_EH_FRAME);
  if (!index) return {};
  const std::string head = image.loaded(index->p_vaddr, 12);
  std::string_view pointer = bytes_from(head, 4);
  const uint64_t start = take_pointer(pointer, value_at<uint8_t>(head, 1), index->p_vaddr + 4);
  const Elf64_Phdr* segment = segment_at_address(image.segments(), start);
  if (!segment) return {};

  const std::string rest = image.loaded(start, UINT64_MAX);
  uint64_t size = 0;
  while (const uint64_t length = value_at<uint32_t>(rest, size)) {
    if (size + 4 + length > rest.size()) break;
    size += 4 + length;
  }
  const auto section = [](const char* name, uint64_t address, uint64_t offset, uint64_t bytes) {
    return Section{
        name, {.sh_flags = SHF_ALLOC, .sh_addr = address, .sh_offset = offset, .sh_size = bytes}};
  };
  return {section(".eh_frame_hdr", index->p_vaddr, index->p_offset, index->p_filesz),
          section(".eh_frame", start, segment->p_offset + (start - segment->p_vaddr), size)};
}

}  // namespace

std::unique_ptr<UnwindTable> UnwindTable::from_eh_frame(const ElfImage& image) {
  const Section* table = image.section(".eh_frame");
  if (!table) return std::make_unique<UnwindTable>(image, find_by_segment(image), true);
  // Unless the index comes first, libdw ignores it and reads the whole table into a tree.
  std::vector<Section> sections;
  if (const Section* index = image.section(".eh_frame_hdr")) sections.push_back(*index);
  sections.push_back(*table);
  return std::make_unique<UnwindTable>(image, std::move(sections), true);
}

std::unique_ptr<UnwindTable> UnwindTable::from_debug_frame(const ElfImage& image) {
  const Section* table = image.dwarf_section("frame");
  return table ? std::make_unique<UnwindTable>(image, std::vector{*table}, false) : nullptr;
}

UnwindTable::UnwindTable(const ElfImage& image, std::vector<Section> sections, bool is_eh_frame)
    : excerpt_(image, std::move(sections)), is_eh_frame_(is_eh_frame) {
  if (is_eh_frame) owned_cfi_.reset(dwarf_getcfi_elf(elf()));
  cfi_ = is_eh_frame ? owned_cfi_.get() : dwarf_getcfi(excerpt_.dwarf());
}

std::vector<Range> UnwindTable::list_entries() const {
  // libdw has uncompressed it by now.
  Elf_Scn* section = cfi_ ? excerpt_.last_section() : nullptr;
  Elf_Data* data = elf_getdata(section, nullptr);
  if (!data || !data->d_buf) return {};
  const auto* ident = reinterpret_cast<const unsigned char*>(elf_getident(elf(), nullptr));
  const uint64_t address = elf64_getshdr(section)->sh_addr;

  std::vector<Range> ranges;
  std::unordered_map<Dwarf_Off, uint8_t> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(ident, data, is_eh_frame_, at, &next, &entry) == 0 && next > at; at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[at] = address_encoding(entry.cie);
      continue;
    }
    const Dwarf_FDE& fde = entry.fde;
    if (fde.end < fde.start) continue;
    std::string_view bytes(reinterpret_cast<const char*>(fde.start), fde.end - fde.start);
    const uint8_t encoding = encodings[fde.CIE_pointer];
    const uint64_t here = address + (fde.start - static_cast<const uint8_t*>(data->d_buf));
    const uint64_t start = take_pointer(bytes, encoding, here);
    // A linker leaves the entries of functions that it dropped at address 0.
    if (start != 0) ranges.push_back({start, start + take_pointer(bytes, encoding & 0x0f)});
  }
  std::sort(ranges.begin(), ranges.end(), [](const Range& a, const Range& b) {
    return a.start != b.start ? a.start < b.start : a.end < b.end;
  });
  return ranges;
}

std::vector<Range>::const_iterator UnwindTable::first_after(uint64_t address) {
  if (!std::exchange(listed_, true)) entries_ = list_entries();
  return std::upper_bound(entries_.begin(), entries_.end(), address,
                          [](uint64_t a, const Range& r) { return a < r.start; });
}

std::optional<Range> UnwindTable::entry_at(uint64_t address) {
  const auto after = first_after(address);
  if (after == entries_.begin() || !after[-1].contains(address)) return std::nullopt;
  return after[-1];
}

Range UnwindTable::gap_at(uint64_t address) {
  const auto after = first_after(address);
  return {after == entries_.begin() ? 0 : after[-1].end,
          after == entries_.end() ? UINT64_MAX : after->start};
}

}  // namespace stacksnap
