#include "os/mounts.h"

#include <algorithm>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const size_t lines = std::ranges::count(text, '\n') + 1;
  if (stacksnap::parse_mounts(text).size() > lines) abort();
  return 0;
}
