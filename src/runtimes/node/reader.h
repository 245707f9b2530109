// One process's V8. Its frames are on the native stack, so nothing is read within a stop.
#pragma once

#include "core/runtime.h"

namespace stacksnap::node {

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::node
