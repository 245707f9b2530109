// Names an interpreter's frames, and puts them among the native ones.
#pragma once

#include "core/runtime.h"
#include "profile/stacks.h"
#include "unwind/unwinder.h"

namespace stacksnap {

FrameId unread_mark(Stacks& stacks, const Runtime& runtime);

class ScriptNamer {
 public:
  explicit ScriptNamer(bool lines) : lines_(lines) {}

  FrameId name(Stacks& stacks, const ScriptFrame& frame);

  // For a frame in generated code. Returns false if it had to mark it as unread.
  bool append_generated(Stacks& stacks, const Runtime& runtime, const GeneratedCode::Names& names,
                        const WalkedFrame& walked, std::vector<FrameId>& frames);

  // `frames` has the native ones, outermost first, and `ends` the place after those of each walked
  // frame, outermost first too. Returns the runtime whose script it had to mark as unread, if any.
  const Runtime* merge(Stacks& stacks, const Script& script, const Walk& walk,
                       const std::vector<size_t>& ends, std::vector<FrameId>& frames);

  // Call it when `stacks` has been emptied.
  void forget() { known_.clear(); }

 private:
  bool lines_;
  std::unordered_map<uint64_t, FrameId> known_;  // by function and offset
};

}  // namespace stacksnap
