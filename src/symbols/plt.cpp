#include "symbols/plt.h"

#include <algorithm>
#include <map>

#include "symbols/bytes.h"

namespace stacksnap {
namespace {

// [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip)
std::optional<uint64_t> x86_slot(std::string_view code, uint64_t address) {
  size_t at = code.starts_with("\xf3\x0f\x1e\xfa") ? 4 : 0;
  if (bytes_from(code, at).starts_with("\x41\xbb")) at += 6;
  if (bytes_from(code, at).starts_with('\xf2')) ++at;
  if (!bytes_from(code, at).starts_with("\xff\x25")) return std::nullopt;
  return address + at + 6 + value_at<int32_t>(code, at + 2);
}

// [bti c] adrp x16, page; ldr x17, [x16, offset]
std::optional<uint64_t> aarch64_slot(std::string_view code, uint64_t address) {
  const size_t at = value_at<uint32_t>(code, 0) == 0xd503245f ? 4 : 0;
  const auto adrp = value_at<uint32_t>(code, at);
  const auto load = value_at<uint32_t>(code, at + 4);
  if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) return std::nullopt;
  const uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
  const int64_t distance = int64_t{static_cast<int32_t>(pages << 11)} * 2;
  return ((address + at) & ~uint64_t{0xfff}) + distance + (load >> 10 & 0xfff) * 8;
}

void add_stubs(const ElfImage& image, const Section& section, std::map<uint64_t, Range>& by_slot) {
  const bool x86 = image.header().e_machine == EM_X86_64;
  const uint64_t longest = x86 ? 16 : 24;
  const std::string code = image.contents(&section);
  Range* last = nullptr;
  for (size_t at = 0; at < code.size(); at += 8) {
    const uint64_t address = section.header.sh_addr + at;
    const auto slot = (x86 ? x86_slot : aarch64_slot)(bytes_from(code, at), address);
    if (!slot) continue;
    if (last && last->contains(address)) last->end = address;
    last = &by_slot[*slot];
    *last = {address, std::min(address + longest, section.range().end)};
  }
}

}  // namespace

bool is_plt(const Section& section) {
  return section.name == ".plt" || section.name == ".iplt" || section.name.starts_with(".plt.");
}

std::vector<PltStub> list_plt_stubs(const ElfImage& image, const SymbolIndex& symbols) {
  std::map<uint64_t, Range> by_slot;
  for (const Section& section : image.sections()) {
    if (is_plt(section)) add_stubs(image, section, by_slot);
  }

  const SymbolTable imports = read_symbols(image, image.section(SHT_DYNSYM));
  std::vector<PltStub> stubs;
  for (const Section& section : image.sections()) {
    if (section.header.sh_type != SHT_RELA || !(section.header.sh_flags & SHF_ALLOC)) continue;
    const std::string relocations = image.contents(&section);
    for (size_t at = 0; at < relocations.size(); at += sizeof(Elf64_Rela)) {
      const auto relocation = value_at<Elf64_Rela>(relocations, at);
      const auto stub = by_slot.extract(relocation.r_offset);
      if (!stub) continue;
      std::string_view name;
      if (const uint64_t index = ELF64_R_SYM(relocation.r_info)) {
        const auto symbol = value_at<Elf64_Sym>(imports.entries, index * sizeof(Elf64_Sym));
        name = string_at(imports.names, symbol.st_name);
      } else if (const auto chooser = symbols.function_from(relocation.r_addend)) {
        name = chooser->name;  // an ifunc of the module's own
      }
      if (!name.empty()) stubs.push_back({stub.mapped(), std::string(name)});
    }
  }
  return stubs;
}

}  // namespace stacksnap
