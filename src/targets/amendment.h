// Mends an outdated listing just where one stack points into it. That takes a few questions to the
// kernel, however many mappings the process has.
#pragma once

#include <cstring>

#include "core/sighting.h"
#include "os/map_query.h"

namespace stacksnap {

// Calls `visit` with the pc, and with each word that may be a return address.
template <typename Visit>
void visit_words(const Snapshot& copy, Visit visit) {
  // The frames of a deeper stack than this repeat.
  constexpr size_t kSearchedBytes = 32 << 10;
  visit(copy.registers.pc);
  for (const StackCopy& stack : copy.stacks) {
    const size_t size = std::min(stack.bytes.size(), kSearchedBytes);
    for (size_t at = 0; at + sizeof(Address) <= size; at += sizeof(Address)) {
      Address word = 0;
      std::memcpy(&word, stack.bytes.data() + at, sizeof word);
      visit(word);
    }
  }
}

struct Amendment {
  std::shared_ptr<const AddressSpace> base;
  std::vector<Range> holes;    // code of the base that has gone
  std::vector<Mapping> added;  // sorted

  bool empty() const { return holes.empty() && added.empty(); }
  bool same_as(const Amendment& other) const;

  // Adds the code that `copy` points into and the base lacks, with the rest of each such file.
  void add_new_code(const MapQuery& query, const Snapshot& copy);

  // Takes hold of the new files now, if that is quick. The rest is done once, when first called.
  LateSpace apply(Tid live_tid) const;
};

}  // namespace stacksnap
