// One process's HotSpot JVM.
#pragma once

#include "core/runtime.h"
#include "runtimes/hotspot/tables.h"

namespace stacksnap::hotspot {

// The file's facts are ExportAddresses.
std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

// Lists the virtual threads that are not on a carrier.
TaskReader make_task_reader(std::shared_ptr<const VmTables> tables,
                            std::shared_ptr<const Memory> memory, bool wants_lines);

}  // namespace stacksnap::hotspot
