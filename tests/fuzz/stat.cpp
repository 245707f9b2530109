#include <cstdlib>

#include "os/procfs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  stacksnap::parse_stat(text);
  stacksnap::parse_schedstat(text);
  stacksnap::status_number(text, "VmLib");

  // A thread chooses its own name, and no name may move the fields after it.
  std::string line = "7 (" + text + ") S 42";
  for (int field = 5; field <= 52; ++field) line += " 0";
  const auto stat = stacksnap::parse_stat(line);
  if (!stat || stat->name != text || stat->letter != 'S' || stat->parent != 42) abort();
  return 0;
}
