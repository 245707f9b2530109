// A table of functions, frame sizes and lines that a runtime keeps in a module for its own use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbols/elf_image.h"

namespace stacksnap {

// A place in the source, from such a table or from DWARF. Its texts are clean (core/text.h), and
// empty where unknown. In a list, the inlined functions come first, innermost first, and each
// caller's line is that of its call.
struct SourceFrame {
  std::string function;
  std::string file;
  int line = 0;
};

struct TableFrame {
  uint64_t size = 0;            // from sp to where it was at the function's entry
  bool outermost = false;       // a task's or a thread's entry, or a switch of stacks
  bool switches_stack = false;  // it sets sp, so `size` may not hold
  bool at_entry = false;
  uint32_t offset = 0;  // of the address, from that entry
  uint8_t kind = 0;     // for the runtime alone
};

// Its addresses are the file's.
class CodeTable {
 public:
  virtual ~CodeTable() = default;

  struct Function {
    Range range;
    std::string_view name;
    std::string_view record;  // for the table alone
  };
  virtual std::optional<Function> function_at(uint64_t address) const = 0;
  virtual std::optional<TableFrame> frame_at(uint64_t address) const = 0;
  // `loaded` reads the module.
  virtual std::vector<SourceFrame> source_at(uint64_t address, const ByteSource& loaded) const = 0;
  virtual bool knows_inlined_calls() const = 0;
  virtual size_t size() const = 0;
};

}  // namespace stacksnap
