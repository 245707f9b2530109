// Mends an outdated listing just where one stack points into it. That takes a few questions to the
// kernel, however many mappings the process has.
#pragma once

#include <cstring>

#include "core/raw_sample.h"
#include "os/map_query.h"

namespace stacksnap {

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
