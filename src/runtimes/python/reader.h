// One process's CPython: its threads, the locks that they wait for, and its tasks.
#pragma once

#include "core/runtime.h"
#include "runtimes/python/functions.h"

namespace stacksnap::python {

// Each file's facts are Anchors.
std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

TaskReader make_task_reader(std::shared_ptr<const Memory> memory, const Layout& layout,
                            bool wants_lines);

// For the tracer. `frame` is the innermost of the thread that `copy` is of.
using LockReader = std::function<std::optional<RuntimeLock>(const Call& futex, const Snapshot& copy,
                                                            const RawFrame& frame)>;
LockReader make_lock_reader(std::shared_ptr<const Memory> memory, const Layout& layout);

}  // namespace stacksnap::python
