#include "profile/app_view.h"

#include <algorithm>

namespace stacksnap {
namespace {

bool is_interpreters(const Frame& frame) {
  if (!frame.module || !frame.module->has_interpreter) return false;
  // A program that has it linked in has frames of its own in the same file.
  return frame.module->name.find("python") != std::string::npos || frame.name.starts_with("Py") ||
         frame.name.starts_with("_Py") || frame.name.starts_with(frame.module->name + '+');
}

bool starts_a_thread(const Frame& frame) {
  return frame.name == "_start" || (frame.module && is_c_library(frame.module->name));
}

}  // namespace

StackId AppView::apply(StackId stack) {
  const auto [entry, added] = results_.try_emplace(stack, stack);
  if (!added) return entry->second;
  const std::vector<FrameId> frames = stacks_.frames(stack);
  const auto script = std::ranges::find(frames, FrameKind::Python,
                                        [&](FrameId id) { return stacks_.frame(id).kind; });
  if (script == frames.end()) return stack;
  StackId result = kEmptyStack;
  for (auto id = frames.begin(); id != frames.end(); ++id) {
    const Frame& frame = stacks_.frame(*id);
    if (is_interpreters(frame) || (id < script && starts_a_thread(frame))) continue;
    result = stacks_.push(result, *id);
  }
  return entry->second = result;
}

}  // namespace stacksnap
