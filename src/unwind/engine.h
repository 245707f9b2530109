// One step by a module's DWARF call frame information. All else is the stepper's, so both engines
// get the same rescues and the same verdict.
#pragma once

#include <memory>

#include "symbols/modules.h"
#include "unwind/frame_rule.h"

namespace stacksnap {

class Engine {
 public:
  virtual ~Engine() = default;

  struct Frame {
    const Registers& registers;
    Address inside;     // the instruction that it is executing
    Location location;  // of that instruction
    const FrameRule& rule;
  };
  virtual Unwound step(const Snapshot& snapshot, const Frame& frame) = 0;

  // Called about once a second.
  virtual void trim() = 0;
};

std::unique_ptr<Engine> make_dwfl_engine();
std::unique_ptr<Engine> make_libunwind_engine();

}  // namespace stacksnap
