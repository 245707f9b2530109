// What is known of each address that a frame has been at. It is worked out once for a module,
// whichever processes map it, and for JIT code once in a while.
#pragma once

#include <unordered_map>

#include "core/runtime.h"
#include "symbols/modules.h"
#include "unwind/code_reader.h"
#include "unwind/frame_rule.h"
#include "unwind/from_entry.h"
#include "unwind/recent.h"
#include "unwind/to_return.h"

namespace stacksnap {

struct Site {
  enum class Kind : uint8_t {
    Entry,         // the outermost frame of a thread or a fiber
    SignalReturn,  // the kernel has saved the caller's registers on the stack
    Cfi,           // has a rule, for the engine
    Table,         // has a rule, from a runtime's own table
    Bare,          // no table covers it
  };
  Kind kind = Kind::Bare;
  FrameRule rule;
  std::optional<arch::Target> call;  // the one that returns here
  bool planted = false;              // a return address that no call pushed
  const Runtime* runtime = nullptr;  // whose table covers it, and who makes up return addresses
  bool switches_stack = false;       // an Entry of that table whose caller is on another stack
  uint8_t table_kind = 0;
  bool throws = false;  // it ends by writing a landing pad over its own return address
  bool after_clone = false;

  // Filled in when first asked for (study.h).
  std::optional<std::optional<WayOut>> way_out;
  std::optional<std::optional<Distance>> fp_above_sp;
};

// A site in one address space.
struct Place {
  CodeAddress address;
  Module* module = nullptr;  // null in JIT code
  uint64_t bias = 0;         // from the addresses in a Site, which are the file's, to the process's
  Site* site = nullptr;

  Address in_file() const { return address.value - bias; }
  Location location() const { return {module, FileAddress{address.inside() - bias}}; }
};

// A module's code by file address, or with no module the process's own.
CodeReader read_code(const AddressSpace& space, Module* module);

class Sites {
 public:
  explicit Sites(Modules& modules) : modules_(modules) {}

  // Its site lasts until trim().
  Place find(const AddressSpace& space, CodeAddress address);

  void trim();

 private:
  using ByAddress = std::unordered_map<Address, Site>;
  struct Known {
    ByAddress exact;
    ByAddress returns;
  };

  Modules& modules_;
  Recent<Known> in_modules_;
  std::unordered_map<uint64_t, Known> in_spaces_;
  size_t made_ = 0;  // in modules, since they were last all dropped
  unsigned trims_ = 0;
};

}  // namespace stacksnap
