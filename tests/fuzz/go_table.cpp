#include <cstdlib>

#include "runtimes/go/table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  constexpr uint64_t kText = 0x1000;
  const auto table = stacksnap::GoTable::parse(bytes, kText, 8);
  if (!table) return 0;
  const stacksnap::ByteSource loaded = stacksnap::bytes_of(bytes);
  for (uint64_t address = kText - 1; address < kText + 0x100; address += 5) {
    const auto function = table->function_at(address);
    if (function && !function->range.contains(address)) abort();
    if (table->frame_at(address) && !function) abort();
    if (table->source_at(address, loaded).empty() == function.has_value()) abort();
  }
  return 0;
}
