// For scripts: one JSON object a line, for each thread in each round.
#pragma once

#include <memory>

#include "formats/writer.h"

namespace stacksnap {

std::unique_ptr<Writer> make_jsonl_writer(const WriterSetup& setup);

}  // namespace stacksnap
