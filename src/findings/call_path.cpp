#include "findings/call_path.h"

#include <algorithm>

namespace stacksnap {
namespace {

bool is_plumbing(const Frame& frame) {
  return frame.kind == FrameKind::Mark || frame.name == "[unknown]" ||
         (frame.traits.role != Role::Program && !is_thread_body(frame));
}

bool is_script(const Frame* frame) { return frame->kind == FrameKind::Script; }

// Among script frames: the interpreter and a JIT's stubs.
bool runs_script(const Frame& frame) {
  return (frame.module && frame.module->has_interpreter) || frame.kind == FrameKind::Jit ||
         frame.traits.role == Role::Machinery;
}

// Outermost first. Of our marks, only those that stand in place of frames.
std::vector<const Frame*> code_frames(const Stacks& stacks, StackId stack) {
  std::vector<const Frame*> frames;
  for (const FrameId id : stacks.frames(stack)) {
    const Frame& frame = stacks.frame(id);
    const bool stands_in =
        frame.name == "[running]" || frame.name == "[kernel]" || frame.name.ends_with(" unread]");
    if (frame.kind == FrameKind::Root || frame.kind == FrameKind::Kernel) continue;
    if (frame.kind != FrameKind::Mark || stands_in) frames.push_back(&frame);
  }
  return frames;
}

void note_meaning(const Frame& frame, CallPath& path) {
  const Meaning meaning = frame.traits.meaning;
  // The outermost name of a collection tells the collector.
  const bool says_more = path.pause == nullptr || path.pause->traits.meaning == Meaning::Safepoint;
  if ((meaning == Meaning::Collection || meaning == Meaning::Safepoint) && says_more)
    path.pause = &frame;
  if (meaning == Meaning::Evaluator) path.unread = frame.traits.runtime;
  if (meaning >= Meaning::Job && meaning <= Meaning::Pinned) {
    path.context = std::max(path.context, meaning);
    path.wait = Meaning::None;
  } else if (meaning < Meaning::Job && path.wait == Meaning::None) {
    path.wait = meaning;
  }
}

}  // namespace

CallPath call_path(const Stacks& stacks, StackId stack) {
  const std::vector<const Frame*> frames = code_frames(stacks, stack);
  const bool scripted = std::ranges::any_of(frames, is_script);
  CallPath path;
  const Frame* called = nullptr;
  bool in_loop = false;
  bool in_builtin = false;
  for (const Frame* frame : frames) {
    const bool is_skipped = scripted && runs_script(*frame);
    // Whatever a runtime's builtin calls is part of it.
    if (is_script(frame)) in_builtin = frame->file.empty() && frame->traits.role == Role::Library;
    const bool is_library = is_plumbing(*frame) || in_builtin;
    if (!is_skipped && !is_library) path.wait = Meaning::None;
    in_loop = in_loop || frame->traits.meaning == Meaning::Loop;
    if (in_loop && is_script(frame) && path.context == Meaning::None)
      path.context = Meaning::Callback;
    note_meaning(*frame, path);
    if (frame->traits.meaning == Meaning::Signal)
      path.reenters = called != nullptr && in_c_library(*called);
    if (is_skipped) continue;
    if (is_library) {
      // Of the functions that a script's own call through, the last says what it does.
      const bool tells_little = called == nullptr || (is_script(frame) && frame->file.empty()) ||
                                called->is_nameless() || called->traits.role == Role::ThreadStart;
      if (tells_little) called = frame;
      continue;
    }
    called = nullptr;
    if (!path.frames.empty() && is_thread_body(*path.frames.back())) path.frames.pop_back();
    // Recursion tells nothing apart, and its depth would make every path a new one.
    if (path.frames.empty() || path.frames.back()->name != frame->name)
      path.frames.push_back(frame);
  }
  path.own = path.frames.size();
  if (scripted) path.unread = nullptr;
  if (path.pause != nullptr) called = path.pause;
  if (path.own > 0) {
    if (called != nullptr) path.frames.push_back(called);
    return path;
  }
  std::ranges::copy_if(frames, std::back_inserter(path.frames), [&](const Frame* frame) {
    return frame->traits.role != Role::ThreadStart &&
           (scripted ? is_script(frame) : !in_c_library(*frame));
  });
  if (const auto pause = std::ranges::find(path.frames, path.pause); pause != path.frames.end())
    path.frames.erase(pause + 1, path.frames.end());
  if (path.frames.empty() && !frames.empty()) path.frames.push_back(frames.back());
  return path;
}

Frame site_of(const Stacks& stacks, StackId stack) {
  const CallPath path = call_path(stacks, stack);
  return path.own > 0 ? *path.frames[path.own - 1] : Frame();
}

}  // namespace stacksnap
