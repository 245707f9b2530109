// How a frame is spelled in a profile, and how that spelling is read back.
#pragma once

#include <string>
#include <string_view>

#include "core/frame.h"

namespace stacksnap {

// Whether its file is a part of its name.
bool is_labelled_with_file(const Frame& frame);

// "name", with "?" if it is unproven, and then " (file:line)" if `lines` and it has one.
std::string frame_label(const Frame& frame, bool lines);

// "_[k]", "_[i]", "_[j]" or nothing.
std::string_view kind_suffix(const Frame& frame);

// The label and the suffix as a frame of folded text, which has no ";".
std::string frame_text(const Frame& frame, bool lines);

// The frame whose text, with lines, is `text`. Any bytes will do.
Frame parse_frame(std::string_view text);

}  // namespace stacksnap
