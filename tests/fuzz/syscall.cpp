#include <cstdlib>

#include "os/procfs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto position = stacksnap::parse_syscall({reinterpret_cast<const char*>(data), size});
  if (position && position->call && (position->running || position->call->number < 0)) abort();
  return 0;
}
