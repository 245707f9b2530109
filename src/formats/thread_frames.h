// The frames of a sample that are the thread's own, for the formats that show the rest apart.
#pragma once

#include <vector>

#include "profile/sample.h"
#include "profile/wait_names.h"

namespace stacksnap {

// Innermost first, without the root frames, [incomplete], and what --why adds.
inline std::vector<const Frame*> thread_frames(const Stacks& stacks, const Sample& sample) {
  const std::optional<Wait>& wait = sample.origin->wait;
  const std::string why = wait ? why_frame(*wait) : "";
  std::vector<const Frame*> frames;
  for (StackId stack = sample.stack; stack != kEmptyStack; stack = stacks.parent(stack)) {
    const Frame& frame = stacks.frame(stacks.leaf(stack));
    const bool shown_apart = frame.name == "[incomplete]" || frame.name == why;
    if (frame.kind == FrameKind::Root || (frame.kind == FrameKind::Mark && shown_apart)) continue;
    frames.push_back(&frame);
  }
  return frames;
}

}  // namespace stacksnap
