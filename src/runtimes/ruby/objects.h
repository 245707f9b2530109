// Where each version of Ruby keeps what we read, and its strings, arrays and symbols.
#pragma once

#include <array>

#include "core/memory.h"

namespace stacksnap::ruby {

// Offsets in bytes, from each release's vm_core.h, ractor_core.h and thread_pthread.h.
struct Layout {
  int version = 0;  // 31 for 3.1
  uint32_t frame_size = 0;

  uint32_t line_entries = 0;  // in an iseq's body; their count is 16 on, and their index 24

  uint32_t context = 0;  // in a thread
  uint32_t pthread = 0;  // from 3.2, in its native thread
  uint32_t awaited_mutex = 0;
  uint32_t name = 0;
  uint32_t queue_node = 0;

  uint32_t threads = 0;     // in a ractor
  uint32_t gvl_holder = 0;  // these two are from the head of that list
  uint32_t gvl_queue = 0;
};

// Null for a version that we do not know.
const Layout* layout_of(std::string_view version);

// The same in all. The VM:
constexpr uint32_t kMainThread = 40;
// A thread:
constexpr uint32_t kRactor = 24, kVm = 32, kNativeThread = 40;
// An execution context:
constexpr uint32_t kStack = 0, kStackSize = 8, kCurrentFrame = 16, kTag = 24, kFiber = 40,
                   kThread = 48;
// The C struct of an object such as a Thread or a Mutex:
constexpr uint32_t kData = 32;

enum Type : uint8_t {
  kClass = 2,
  kModule = 3,
  kString = 5,
  kArray = 7,
  kOfCode = 12,
  kInternal = 0x1a
};

// Objects may have been moved or freed, so each is checked by its type.
struct Objects {
  const Layout& layout;
  const Memory& memory;

  uint64_t word(Address address) const { return memory.word(address); }
  bool is(Address object, Type type) const;
  // Empty unless it is a string. Only its text is read through `seen`, since its flags change.
  std::string text(Address string, const Memory& seen) const;
  // 0 unless it is an array with that many.
  Address element(Address array, uint64_t index) const;
  Address symbol_string(Address symbols, uint64_t id) const;
};

// From 3.3 no symbol leads to these, so they are sought among the library's variables.
struct Roots {
  Address vm = 0;  // the variables that hold them
  Address symbols = 0;
};
std::optional<Roots> find_roots(const Objects& objects, Range variables);

}  // namespace stacksnap::ruby
