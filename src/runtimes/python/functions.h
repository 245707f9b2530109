// From the frames of CPython to their functions, by way of their code objects.
#pragma once

#include "core/script.h"
#include "runtimes/python/objects.h"

namespace stacksnap::python {

// The fields of one frame.
struct RawFrame {
  Address address = 0;
  Address previous = 0;
  Address code = 0;
  Address globals = 0;
  uint64_t instruction = 0;
  uint32_t bytecode_index = 0;
  bool is_evaluator = false;  // from 3.12: not a function, but the record that an evaluator keeps
  bool is_first = false;      // in 3.11: an evaluator was once called for it
  bool is_generator = false;  // in 3.11
  bool is_suspended = false;  // before 3.11
  Address record = 0;         // as in ScriptFrame
};
size_t frame_size(const Layout& layout);
RawFrame parse_frame(const Layout& layout, std::string_view bytes);
// Where the bytecode that it runs starts, from 3.11.
Address bytecode_of(const Objects& objects, const RawFrame& frame);

// The end of `path` that spells `module`, as "shop/cart.py" does "shop.cart".
std::string imported_path(std::string_view path, std::string_view module);

// A code object's address, and those of its names, are used again as soon as it is freed. So what
// is kept of one is held against the memory every time, byte for byte.
class Functions {
 public:
  Functions(Objects& objects, bool wants_lines) : objects_(objects), wants_lines_(wants_lines) {}

  // The frames must keep their code alive meanwhile.
  Script name(const std::vector<RawFrame>& frames);

 private:
  struct Known {
    std::shared_ptr<const ScriptFunction> function;
    uint64_t size = 0;            // of its bytecode
    std::array<Range, 4> places;  // the code object's fields; its name, file and line table
    std::string bytes;            // what was there, but for what may change
    uint64_t checked_in = 0;
  };

  void blank_changing(const Known& known, char* bytes) const;
  void forget_changed(const std::vector<RawFrame>& frames);
  const Known* learn(Objects& objects, const RawFrame& frame);
  std::optional<int> offset_in(const RawFrame& frame, const Known& known) const;

  Objects& objects_;
  bool wants_lines_;
  std::unordered_map<Address, Known> known_;
  uint64_t checks_ = 0;
  std::vector<Range> places_;
  std::string buffer_;
};

}  // namespace stacksnap::python
