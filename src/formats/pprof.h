// pprof's gzipped protocol buffer, with wall time, mappings, lines, inlines and labels.
#pragma once

#include <memory>

#include "formats/writer.h"

namespace stacksnap {

std::unique_ptr<Writer> make_pprof_writer(const WriterSetup& setup);

}  // namespace stacksnap
