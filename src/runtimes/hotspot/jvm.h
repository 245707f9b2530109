// One process's HotSpot JVM.
#pragma once

#include "core/runtime.h"
#include "runtimes/hotspot/tables.h"

namespace stacksnap::hotspot {

// The file's facts are ExportAddresses.
std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::hotspot
