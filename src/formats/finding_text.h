// The answer in words, with which the report and the dump both open.
#pragma once

#include "findings/finding.h"
#include "formats/dump_text.h"

namespace stacksnap {

// A paragraph for each finding, with an empty line before it. With none, it is empty unless it
// `says_so`, and holds remarks alone.
std::string answer_text(const Scene& scene, const Answer& answer, const Palette& palette,
                        bool says_so);

}  // namespace stacksnap
