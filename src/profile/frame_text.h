// How a frame is spelled in a profile, and how that spelling is read back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "profile/stacks.h"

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

// Frames numbered by their text, so that those which differ only in their address are one.
using NameId = uint32_t;  // dense from 0, in the order of the texts
struct FrameNames {
  std::vector<NameId> of_frame;
  std::vector<FrameId> example;  // by name: one frame that has it
};

FrameNames number_frames(const Stacks& stacks, bool lines);

}  // namespace stacksnap
