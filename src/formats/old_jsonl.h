// Earlier releases wrote some facts only as text. This is the one place that reads them from it.
#pragma once

#include "profile/sample.h"

namespace stacksnap {

// Each fills in what the file did not say.
void complete_old_wait(Wait& wait, bool has_endpoint);
void complete_old_task(SampleOrigin& origin);

}  // namespace stacksnap
