// Numbers the frames by their text, so that those which differ only in their address are one.
#pragma once

#include <vector>

#include "profile/stacks.h"

namespace stacksnap {

// Dense from 0, in the order of their texts.
using NameId = uint32_t;

struct FrameNames {
  std::vector<NameId> of_frame;
  std::vector<FrameId> example;  // by name: one frame that has it
};

FrameNames number_frames(const Stacks& stacks, bool lines);

}  // namespace stacksnap
