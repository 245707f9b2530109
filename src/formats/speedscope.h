// speedscope's JSON: a profile for each thread, in time order, with runs of equal samples as one.
#pragma once

#include <memory>

#include "formats/writer.h"

namespace stacksnap {

std::unique_ptr<Writer> make_speedscope_writer(const WriterSetup& setup);

}  // namespace stacksnap
