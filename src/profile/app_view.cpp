#include "profile/app_view.h"

#include <algorithm>

namespace stacksnap {

bool is_runtimes_own(const Stacks& stacks, std::span<const FrameId> frames) {
  bool serves = false;
  bool in_runtime = false;
  bool in_library = false;
  for (const FrameId id : frames) {
    const Frame& frame = stacks.frame(id);
    const auto [role, meaning, runtime] = frame.traits;
    // One that waits for the others to stop may be what holds them all up.
    if (role == Role::Program || meaning == Meaning::Collection || meaning == Meaning::Safepoint)
      return false;
    serves = serves || meaning == Meaning::Service;
    // An interpreter's threads are all the program's, unless they say otherwise.
    in_runtime =
        in_runtime || (role == Role::Machinery && !(frame.module && frame.module->has_interpreter));
    in_library = in_library || (role == Role::Library && !in_c_library(frame));
  }
  return serves || (in_runtime && !in_library);
}

StackId AppView::apply(StackId stack) {
  const auto [entry, added] = results_.try_emplace(stack, stack);
  if (!added) return entry->second;
  const std::vector<FrameId> frames = stacks_.frames(stack);
  const auto script = std::ranges::find_if(frames, [&](FrameId id) {
    const Frame& frame = stacks_.frame(id);
    return frame.kind == FrameKind::Script || frame.name == "[task]";
  });
  if (script == frames.end()) return stack;
  const bool is_task = stacks_.frame(*script).kind == FrameKind::Root;
  if (is_task && is_runtimes_own(stacks_, {script + 1, frames.end()})) return stack;
  StackId result = kEmptyStack;
  for (auto id = frames.begin(); id != frames.end(); ++id) {
    const Frame& frame = stacks_.frame(*id);
    const Role role = frame.traits.role;
    if (role == Role::Machinery || (role == Role::ThreadStart && frame.kind != FrameKind::Script) ||
        (id < script && in_c_library(frame))) {
      continue;
    }
    result = stacks_.push(result, *id);
  }
  return entry->second = result;
}

}  // namespace stacksnap
