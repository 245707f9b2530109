#include "symbols/elf_image.h"

#include <cstdlib>

#include "symbols/dwarf_package.h"
#include "symbols/plt.h"
#include "symbols/symbol_index.h"
#include "symbols/unwind_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stacksnap;
  const auto image = ElfImage::parse(bytes_of({reinterpret_cast<const char*>(data), size}));
  if (!image) return 0;
  image->build_id();
  constexpr uint64_t kUnitInSeed = 1;
  ElfImage package = *image;
  package.set_budget(1 << 20);
  DwarfPackage(package).unit(kUnitInSeed);
  SymbolIndex symbols;
  symbols.add(read_symbols(*image, image->section(SHT_SYMTAB)));
  symbols.add(read_dynamic_symbols(*image, 0));
  list_plt_stubs(*image, symbols);
  const auto table = UnwindTable::from_eh_frame(*image);
  for (uint64_t address = 0; address < 0x800; address += 13) {
    const auto symbol = symbols.function_at(address);
    if (symbol && symbol->name.empty()) abort();
    if (symbols.twins_at(address, true).size() == 1) abort();
    const auto entry = table->entry_at(address);
    if (entry && !entry->contains(address)) abort();
  }
  return 0;
}
