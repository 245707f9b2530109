// Reads a JVM's methods and its generated code.
#pragma once

#include <functional>

#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/tables.h"

namespace stacksnap::hotspot {

// What tells the result from a later one at the same address is read through `witness`.
std::optional<JavaMethod> read_method(const Vm& vm, const Memory& witness, Address method,
                                      bool wants_lines);

// The parts of the code cache, each with the addresses that it spans.
using CodeHeaps = std::map<Address, Range>;
CodeHeaps list_code_heaps(const Vm& vm);

using FunctionOf = std::function<std::shared_ptr<const ScriptFunction>(Address method)>;
std::optional<JavaSite> read_site(const Vm& vm, const Memory& witness, const CodeHeaps& heaps,
                                  Address address, const FunctionOf& function_of);

}  // namespace stacksnap::hotspot
