// What the code around a site says of its frame, where tables or registers fall short. Each answer
// is worked out once, and kept in the site.
#pragma once

#include "unwind/sites.h"

namespace stacksnap {

// A rule for code that has no table. It is a reading of the code: check where it leads.
const std::optional<WayOut>& way_out(const AddressSpace& space, const Place& place);

// How far fp is above sp, if the function is seen to set fp on its way here.
const std::optional<Distance>& fp_above_sp(const AddressSpace& space, const Place& place);

}  // namespace stacksnap
