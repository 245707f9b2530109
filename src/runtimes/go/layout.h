// Where a Go program keeps its goroutines, by the descriptions of types that it carries for
// reflection. Stripping leaves those in place.
#pragma once

#include <vector>

#include "core/memory.h"
#include "symbols/elf_image.h"

namespace stacksnap::go {

// Offsets in the runtime's g, a goroutine, and its m, a thread.
struct GoFields {
  uint32_t stack = 0;  // its low end, then its high end
  uint32_t m = 0;
  uint32_t sp = 0;  // these four are as it was left
  uint32_t pc = 0;
  uint32_t link = 0;
  uint32_t self = 0;
  uint32_t syscall_sp = 0;
  uint32_t syscall_pc = 0;
  uint32_t status = 0;
  uint32_t id = 0;
  uint32_t wait_since = 0;
  uint32_t wait_reason = 0;
  uint32_t creator = 0;
  uint32_t g_size = 0;  // enough for all of those

  uint32_t system_g = 0;
  uint32_t thread_id = 0;
  uint32_t current_g = 0;
  uint32_t next_m = 0;
  uint32_t calls_into_c = 0;
  uint32_t m_size = 0;

  uint32_t runs = 0;  // in a g: one byte that counts its turns on a thread
};

struct GoLayout {
  GoFields fields;
  std::vector<std::string> wait_reasons;
  Range variables;                 // those that start as zero
  Range plain_variables;           // the same, without pointers
  Address goroutines = 0;          // a slice of all that there have been
  std::vector<Address> m_holders;  // variables, of which one leads to every m
};

// `types` has the bytes that are loaded at `address`.
std::optional<GoFields> find_fields(const Memory& memory, std::string_view types, Address address);

// All that does not change. None if it is not understood.
std::optional<GoLayout> read_layout(const Memory& memory, const ElfImage& image, uint64_t bias);

// Adds the variables. Returns false if the runtime has not started yet.
bool find_variables(const Memory& memory, GoLayout& layout);

}  // namespace stacksnap::go
