// --read: merges saved profiles into the outputs.
#pragma once

#include "app/outputs.h"

namespace stacksnap {

struct Converted {
  uint64_t samples = 0;
  uint64_t filtered_out = 0;
  std::vector<std::string> warnings;
};

Converted convert(const std::vector<std::string>& files, const OutputOptions& options);

}  // namespace stacksnap
