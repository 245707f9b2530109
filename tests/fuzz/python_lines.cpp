#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "runtimes/python/lines.h"

using namespace stacksnap::python;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  int numbers[2];
  if (size < sizeof numbers) return 0;
  std::memcpy(numbers, data, sizeof numbers);
  const std::string_view table(reinterpret_cast<const char*>(data) + sizeof numbers,
                               size - sizeof numbers);
  for (const auto line_at : {line_until_3_9, line_in_3_10, line_from_3_11}) {
    if (line_at(table, numbers[0], numbers[1]) < 0) abort();
  }
  return 0;
}
