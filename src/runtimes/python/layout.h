// Where each version of CPython keeps what we read.
#pragma once

#include <any>
#include <optional>

#include "core/memory.h"
#include "symbols/exports.h"

namespace stacksnap::python {

// What one file holds of CPython. Addresses are 0 for what it lacks.
struct Anchors {
  uint32_t version = 0;  // as Py_Version has it; 1 for one that is too old to say
  Address runtime = 0;
  Address asyncio_offsets = 0;

  bool operator==(const Anchors&) const = default;
};
// With file addresses; empty if it holds none.
std::any detect(const ElfImage& image, const Exports& exports);

// "3.12"
std::string version_text(uint32_t version);
bool is_known(uint32_t version);

// Offsets in bytes. One that a version lacks is 0.
struct Layout {
  int minor = 0;

  uint32_t first_interpreter = 0;  // in the runtime
  uint32_t gil_in_runtime = 0;

  uint32_t next_interpreter = 0;
  uint32_t first_thread = 0;
  uint32_t modules = 0;
  uint32_t gil_pointer = 0;

  uint32_t next_thread = 0;
  uint32_t current_frame = 0;  // in the thread's state, or in its cframe if that has it
  uint32_t cframe = 0;
  uint32_t pthread = 0;
  uint32_t native_id = 0;

  uint32_t previous_cframe = 0;

  uint32_t previous_frame = 0;
  uint32_t code = 0;
  uint32_t instruction = 0;
  uint32_t owner = 0;  // before 3.11, its generator; in 3.11, whether it is an evaluator's first
  uint32_t locals = 0;
  uint32_t stack_top = 0;
  uint32_t bytecode_index = 0;  // free-threaded builds have a copy of it for each thread

  uint32_t file = 0;
  uint32_t name = 0;
  uint32_t line_table = 0;
  uint32_t first_line = 0;
  uint32_t bytecode = 0;
  uint32_t bytecode_copies = 0;

  uint32_t collector = 0;   // in the interpreter, or in 3.8 the runtime
  uint32_t collecting = 0;  // from there

  // These are not among the offsets that CPython publishes.
  uint32_t globals = 0;      // in a frame
  uint32_t shared_keys = 0;  // in a class, past the header
  uint32_t header = 16;      // the size of every object's

  Anchors anchors;  // as they are loaded

  bool free_threaded() const { return header != 16; }
};

// None for a version that we do not know, and for a runtime that is not loaded yet.
std::optional<Layout> read_layout(const Memory& memory, const Anchors& anchors);

}  // namespace stacksnap::python
