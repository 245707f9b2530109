// One process's CPython, as the tracer uses any runtime.
#pragma once

#include "core/runtime.h"
#include "runtimes/python/layout.h"

namespace stacksnap::python {

// Each file's facts are Anchors.
std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::python
