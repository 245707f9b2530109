// ZGC moves an object and mends the references to it only later. Until then their colour is stale,
// and a table of forwardings leads to the new place.
#pragma once

#include <vector>

#include "runtimes/hotspot/tables.h"

namespace stacksnap::hotspot {

class Zgc {
 public:
  explicit Zgc(const Vm& vm);

  // Where the object is now.
  Address resolve(uint64_t reference) const;
  // For an address with no colour, as a thread holds them, which does not show whether it is stale.
  bool has_moved(Address from, Address to) const;

 private:
  uint64_t global(const char* name) const;
  uint64_t forwarded(size_t table, uint64_t offset) const;

  Vm vm_;
  bool has_generations_;
  std::string prefix_;           // of its types: beside the generational one, the older is X
  std::vector<Address> tables_;  // the old generation's, and then the young one's
};

}  // namespace stacksnap::hotspot
