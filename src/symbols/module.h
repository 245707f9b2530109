// One ELF file with code in it, shared by every process that maps it.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <span>

#include "core/frame.h"

namespace stacksnap {

// What Go's own tables say of an address.
struct GoFrame {
  uint64_t size = 0;       // from sp to where it was at the function's entry
  bool outermost = false;  // a goroutine's or a thread's entry, or a switch of stacks
};

class Module {
 public:
  uint64_t serial() const;  // never used twice, so caches can be keyed by it
  const ModuleInfo& info() const;

  // Never mapped, so a file that shrinks cannot raise SIGBUS.
  Elf* elf();
  FileAddress entry() const;

  // Null if there is none. Asking for .debug_frame may load DWARF, so ask for it second.
  Dwarf_CFI* eh_frame();
  Dwarf_CFI* debug_frame();

  // The function's extent in file addresses, from a symbol or else from an unwind table.
  std::optional<Range> function_at(FileAddress address);

  std::optional<GoFrame> go_frame(FileAddress address);

  // Copies loadable bytes. Returns how many, from the start of `into`, there were.
  size_t read(FileAddress address, std::span<uint8_t> into);
};

}  // namespace stacksnap
