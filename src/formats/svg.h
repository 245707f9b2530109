// A flame graph in one file: a still picture, and the data and script to zoom and search it.
#pragma once

#include <memory>

#include "formats/writer.h"

namespace stacksnap {

std::unique_ptr<Writer> make_svg_writer(const WriterSetup& setup);

}  // namespace stacksnap
