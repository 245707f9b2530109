// Reads a JVM's methods and its generated code.
#pragma once

#include <functional>

#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/tables.h"

namespace stacksnap::hotspot {

// Addresses of methods and code are used again. So each reading comes with the bytes that it rests
// on, and holds for as long as they do.
struct Proof {
  std::vector<Range> ranges;
  std::string bytes;
};

template <typename Value>
struct Proven {
  std::shared_ptr<const Value> value;  // null if there is none at that address
  Proof proof;
};

Proven<JavaMethod> read_method(const Vm& vm, Address method, bool wants_lines);

// The parts of the code cache.
std::vector<Address> list_code_heaps(const Vm& vm);
Range extent_of_heap(const Vm& vm, Address heap);

using FunctionOf = std::function<std::shared_ptr<const ScriptFunction>(Address method)>;
Proven<JavaSite> read_site(const Vm& vm, Address heap, Address address,
                           const FunctionOf& function_of);

}  // namespace stacksnap::hotspot
