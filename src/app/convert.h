// --read: merges saved profiles into the outputs.
#pragma once

#include "app/options.h"

namespace stacksnap {

void convert(const Options& options);

}  // namespace stacksnap
