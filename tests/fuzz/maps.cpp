#include "os/maps.h"

#include <cstdlib>

#include "os/mapped_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stacksnap::Address end = 0;
  for (const auto& mapping : stacksnap::parse_maps({reinterpret_cast<const char*>(data), size})) {
    // Look-ups rely on this order.
    if (mapping.range.start < end || mapping.range.end <= mapping.range.start) abort();
    if (stacksnap::plain_path(mapping).size() > mapping.path.size()) abort();
    end = mapping.range.end;
  }
  return 0;
}
