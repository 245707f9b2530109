// The fields of an x86-64 instruction, whatever it means.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace stacksnap::arch::x86_64 {

// Registers go by their number in the encoding.
struct Encoding {
  uint8_t length = 0;
  uint8_t map = 0;  // 0: one byte; 1: after 0F; 2: after 0F 38; 3: after 0F 3A
  uint8_t opcode = 0;
  bool wide = false;    // 64-bit operands
  bool vector = false;  // VEX or EVEX

  unsigned reg = 0;         // the ModRM byte's middle field
  unsigned rm = 0;          // its register, or the base of its address; or the opcode's register
  bool in_memory = false;   // rm stands for an address
  bool plain_base = false;  // that address is rm + displacement
  bool from_pc = false;     // that address is the next instruction's + displacement
  int64_t displacement = 0;
  int64_t immediate = 0;

  // Whether it writes the general register in that field, going by the opcode alone.
  bool writes_reg = false;
  bool writes_rm = false;
};

std::optional<Encoding> parse(std::span<const uint8_t> bytes);

}  // namespace stacksnap::arch::x86_64
