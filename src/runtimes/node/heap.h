// Reads V8's objects, by the offsets that node exports for debuggers. A collection may move them at
// any moment, so each is checked by its type.
#pragma once

#include <unordered_map>

#include "core/runtime.h"

namespace stacksnap::node {

// Offsets in bytes, and numbers that change with each release.
struct Layout {
  int major = 0;   // V8's
  int shared = 0;  // in a JSFunction
  int name = 0;    // in a SharedFunctionInfo
  int script = 0;
  int first_variable = 0;  // in a ScopeInfo, in slots
  int bytecodes = 0;       // in a BytecodeArray
  int bytecode_positions = 0;
  int code_data = 0;  // in a Code: for deoptimising, or its bytecode
  int code_positions = 0;
  int code_flags = 0;
  int code_size = 0;
  int literals = 0;  // in the data for deoptimising, in slots
  int own_function = 0;

  int baseline_kind = 0;
  int wasm_frame = 0;
  int code_type = 0;  // of the object that holds the instructions
  int bytecode_type = 0;
  int shared_type = 0;
  int scope_type = 0;
  int script_type = 0;
};

struct Function {
  std::shared_ptr<const ScriptFunction> named;
  std::shared_ptr<const std::vector<int>> line_ends;  // of its script

  ScriptFrame at(int position) const;
};

// From an offset in code on, the source is at `position`, in the function that `inlining` names.
struct Place {
  int offset = 0;
  int position = -1;
  int inlining = -1;
};

// What one function was compiled to: bytecode, or machine code.
struct Unit {
  Address shared = 0;    // its SharedFunctionInfo
  Address bytecode = 0;  // unless it is optimised
  Range code;
  Function function;
  std::vector<Place> places;
  std::vector<std::pair<Function, Place>> inlined;  // each with the place of its call
  // Of baseline code: where the code for each bytecode ends, and that bytecode's offset.
  std::vector<std::pair<int, int>> bytecode_ends;

  int bytecode_offset(int offset) const;                 // of baseline code
  std::vector<ScriptFrame> frames_at(int offset) const;  // innermost first
};

// It keeps what is costly to read, by keys that are never used twice.
class Heap {
 public:
  Heap(const Layout& offsets, bool wants_lines) : layout(offsets), wants_lines_(wants_lines) {}

  const Layout layout;
  std::string bytecode_sizes;  // for each scale of operands; baseline code has no lines without

  // What tells the result from a later one at the same address is read through `seen`.
  std::optional<Unit> read_bytecode(const Memory& memory, const Memory& seen, Address shared,
                                    Address array);
  std::optional<Unit> read_code(const Memory& memory, const Memory& seen, Address holder);
  // The object that holds the instruction at `pc`, or 0.
  Address holder_of(const Memory& memory, Address pc);

 private:
  int type_of(const Memory& memory, Address object);
  void append_text(const Memory& memory, Address string, size_t most, std::u16string& text);
  std::string text_of(const Memory& memory, Address string);
  std::optional<Function> read_function(const Memory& memory, Address shared);
  std::vector<Place> read_places(const Memory& memory, Address table) const;
  void read_baseline(const Memory& memory, Address table, Unit& unit) const;

  bool wants_lines_;
  std::unordered_map<Address, int> types_;  // by map
  std::unordered_map<uint64_t, std::shared_ptr<const std::vector<int>>> line_ends_;
};

}  // namespace stacksnap::node
