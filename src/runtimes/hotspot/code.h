// Reads a JVM's methods and its generated code.
#pragma once

#include <functional>

#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/tables.h"
#include "runtimes/proof.h"

namespace stacksnap::hotspot {

Proven<JavaMethod> read_method(const Vm& vm, Address method, bool wants_lines);

// The parts of the code cache.
std::vector<Address> list_code_heaps(const Vm& vm);
Range extent_of_heap(const Vm& vm, Address heap);

using FunctionOf = std::function<std::shared_ptr<const ScriptFunction>(Address method)>;
Proven<JavaSite> read_site(const Vm& vm, Address heap, Address address,
                           const FunctionOf& function_of);

}  // namespace stacksnap::hotspot
