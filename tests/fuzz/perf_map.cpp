#include "symbols/perf_map.h"

#include <cstdlib>

#include "core/text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  stacksnap::PerfMap whole(1000);
  whole.append(text);
  // It must not matter where a read happened to end.
  stacksnap::PerfMap halves(1000);
  halves.append(text.substr(0, size / 2));
  halves.append(text.substr(size / 2));
  for (stacksnap::Address address = 0; address < 0x400; address += 7) {
    const auto* one = whole.find(address);
    const auto* other = halves.find(address);
    if (!one && !other) continue;
    if (!one || !other || one->name != other->name || !one->range.contains(address)) abort();
    if (one->name.empty() || stacksnap::clean_text(one->name) != one->name) abort();
  }
  return 0;
}
