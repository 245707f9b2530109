// HotSpot's description of its own structures, which it exports for debuggers.
#pragma once

#include <array>
#include <map>

#include "runtimes/scripts.h"

namespace stacksnap::hotspot {

// The exports that lead to the tables, each followed by the size of an entry.
constexpr std::array kExports{"gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride",
                              "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride"};
using ExportAddresses = std::array<Address, kExports.size()>;

// A name is "Type::_field", a type's own for its size, or that of a flag such as "UseZGC". Where
// releases differ only in what they call a type, one name stands for all.
class VmTables {
 public:
  // None while the JVM is starting.
  static std::optional<VmTables> read(const Memory& memory, const ExportAddresses& exports);

  int version() const { return version_; }  // 8, 11...
  // Why frames cannot be read by these; empty if they can.
  std::string fault() const;

  bool has(std::string_view name) const { return entries_.contains(name); }
  // A field's offset, a static one's address, or a type's size; 0 if there is none.
  uint64_t place(std::string_view name) const;
  // 0 if it cannot be read. A static field has no `object`.
  uint64_t get(const Memory& memory, Address object, std::string_view name) const;

 private:
  struct Entry {
    uint64_t place = 0;
    uint8_t size = 8;
    bool is_signed = false;
  };

  void read_flags(const Memory& memory);

  std::map<std::string, Entry, std::less<>> entries_;
  int version_ = 0;
};

// The tables, with the memory to read by them.
struct Vm {
  const VmTables& tables;
  const Memory& memory;

  uint64_t operator()(Address object, std::string_view field) const {
    return tables.get(memory, object, field);
  }
  uint64_t operator()(std::string_view field) const { return tables.get(memory, 0, field); }

  std::string c_string(Address address) const { return stacksnap::c_string(memory, address, 96); }
  // Each is empty if it cannot be read.
  std::string symbol(Address address) const;
  std::string pool_symbol(Address pool, uint64_t index) const;
  std::string class_name(Address klass) const;  // "java.lang.Thread"
};

// Removes and returns a number of HotSpot's packed streams, which from JDK 20 hold no zero byte.
uint32_t take_packed(std::string_view& bytes, int version);

}  // namespace stacksnap::hotspot
