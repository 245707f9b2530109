#include "core/runtime.h"

namespace stacksnap {

const Runtime* runtime_called(std::string_view id) {
  const auto found = std::ranges::find_if(runtimes(), [&](const Runtime* runtime) {
    return runtime->id == id || runtime->language == id;
  });
  return found == runtimes().end() ? nullptr : *found;
}

// The first rule that gives a role decides that, and so for the meaning.
FrameTraits traits_of(const Frame& frame) {
  FrameTraits traits;
  const bool is_script = frame.kind == FrameKind::Script;
  const bool is_native = frame.kind == FrameKind::Native || frame.kind == FrameKind::Inlined;
  const std::string_view where = is_script
                                     ? frame.file.empty() ? std::string_view("builtin") : frame.file
                                 : frame.module ? frame.module->name
                                                : std::string_view();
  const auto apply = [&](const Runtime* runtime, std::span<const NameRule> rules) {
    for (const NameRule& rule : rules) {
      if (!matches_any(where, rule.where) || !matches_any(frame.name, rule.names)) continue;
      if (traits.role == Role::Program) traits.role = rule.role;
      if (traits.meaning == Meaning::None) traits = {traits.role, rule.meaning, runtime};
    }
  };
  for (const Runtime* runtime : runtimes()) {
    // Folded text and perf maps do not tell the language of generated code.
    const bool may_be_its = frame.kind == FrameKind::Jit && !runtime->labels_with_file;
    if (frame.language == runtime || may_be_its) apply(runtime, runtime->own);
    if (is_native || frame.kind == FrameKind::Jit) apply(runtime, runtime->rules);
  }
  // A program that has an interpreter linked in has named functions of its own beside it.
  if (frame.module && frame.module->has_interpreter && frame.is_nameless()) {
    traits.role = Role::Machinery;
  }
  if (frame.module && is_c_library(frame.module->name) && traits.role == Role::Program) {
    traits.role = Role::Library;
  }
  if (traits.meaning == Meaning::ProbablyLock && traits.role != Role::Program) traits.meaning = {};
  return traits;
}

}  // namespace stacksnap
