// One process's Ruby: its threads, and the locks that they wait for.
#pragma once

#include "core/runtime.h"

namespace stacksnap::ruby {

struct Anchors {
  std::string version;
  Range variables;  // in file addresses
};

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::ruby
