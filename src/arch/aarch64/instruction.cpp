#include "arch/instruction.h"

#include <cstring>

namespace stacksnap::arch {
namespace {

using enum Effect::Kind;

constexpr size_t kSize = 4;

// 0, which is a trap, past the end.
uint32_t word_at(std::span<const uint8_t> bytes, size_t index) {
  uint32_t word = 0;
  if ((index + 1) * kSize <= bytes.size()) std::memcpy(&word, &bytes[index * kSize], kSize);
  return word;
}

uint32_t field(uint32_t word, unsigned low, unsigned count) {
  return word >> low & ((1U << count) - 1);
}

int64_t signed_field(uint32_t word, unsigned low, unsigned count) {
  return static_cast<int32_t>(word << (32 - low - count)) >> (32 - count);
}

// Number 31 is sp in some fields, and zero in the others.
RegisterRole data_role(uint32_t word, unsigned low) {
  const uint32_t number = field(word, low, 5);
  return number == 29   ? RegisterRole::Fp
         : number == 30 ? RegisterRole::Link
         : number == 12 ? RegisterRole::Probe
                        : RegisterRole::Other;
}
RegisterRole address_role(uint32_t word, unsigned low) {
  return field(word, low, 5) == 31 ? RegisterRole::Sp : data_role(word, low);
}

bool is_adrp(uint32_t word) { return (word & 0x9f000000) == 0x90000000; }
int64_t adr_offset(uint32_t word) { return signed_field(word, 5, 19) * 4 + field(word, 29, 2); }
Address adrp_page(uint32_t word, Address address) {
  return (address & ~Address{0xfff}) + adr_offset(word) * 4096;
}

// Returns whether it is a transfer of control.
bool describe_flow(uint32_t word, Address address, Instruction& out) {
  const auto go = [&](Flow flow, unsigned low, unsigned count) {
    out.flow = flow;
    out.target = {Target::Kind::Direct, address + signed_field(word, low, count) * 4};
  };
  if ((word & 0x7c000000) == 0x14000000) {
    go(field(word, 31, 1) != 0 ? Flow::Call : Flow::Jump, 0, 26);
  } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
    go(Flow::Branch, 5, 19);
  } else if ((word & 0x7e000000) == 0x36000000) {
    go(Flow::Branch, 5, 14);
  } else if ((word & 0xfe000000) == 0xd6000000) {  // with or without authentication
    constexpr Flow kFlows[] = {Flow::Jump, Flow::Call, Flow::Return};
    const uint32_t kind = field(word, 21, 3);
    out.flow = kind < std::size(kFlows) ? kFlows[kind] : Flow::Trap;
  } else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) {  // udf, brk
    out.flow = Flow::Trap;
  }
  return out.flow != Flow::Next;
}

struct Transfer {
  std::array<RegisterRole, 2> registers{RegisterRole::Other, RegisterRole::Other};
  bool loads = false;
  bool whole = false;  // of all 64 bits of general registers
  int64_t offset = 0;
  uint32_t mode = 0;  // 1: the base moves afterwards; 3: it moves first; else it stays
};

std::optional<Transfer> parse_transfer(uint32_t word) {
  const bool is_vector = field(word, 26, 1) != 0;
  const uint32_t size = field(word, 30, 2);
  Transfer out;
  if (!is_vector) out.registers[0] = data_role(word, 0);
  if ((word & 0x3a000000) == 0x28000000) {  // a pair
    if (!is_vector) out.registers[1] = data_role(word, 10);
    out.loads = field(word, 22, 1) != 0;
    out.whole = size == 2;
    out.offset = signed_field(word, 15, 7) * (is_vector ? 4 << size : out.whole ? 8 : 4);
    out.mode = field(word, 23, 2);
    return out;
  }
  if ((word & 0x3a000000) != 0x38000000) return std::nullopt;
  out.loads = field(word, 22, 2) != 0;
  out.whole = size == 3;
  if (field(word, 24, 1) != 0) {
    out.offset = int64_t{field(word, 10, 12)} << size;
  } else if (field(word, 21, 1) == 0) {
    out.offset = signed_field(word, 12, 9);
    out.mode = field(word, 10, 2);
  } else {
    out.whole = false;  // indexed by a register
  }
  return out;
}

void describe_transfer(const Transfer& transfer, RegisterRole base, Instruction& out) {
  if (transfer.mode == 3) out.add(Add, base, base, transfer.offset);
  int64_t offset = transfer.mode % 2 != 0 ? 0 : transfer.offset;
  for (const RegisterRole reg : transfer.registers) {
    if (transfer.whole) out.add(transfer.loads ? Load : Store, reg, base, offset);
    if (!transfer.whole && transfer.loads) out.add(Clobber, reg);
    offset += 8;
  }
  if (transfer.mode == 1) out.add(Add, base, base, transfer.offset);
}

void describe_arithmetic(uint32_t word, Instruction& out) {
  const RegisterRole to = address_role(word, 0);
  const RegisterRole from = address_role(word, 5);
  if ((word & 0xbf800000) == 0x91000000) {  // add or sub of a constant
    const int64_t amount = int64_t{field(word, 10, 12)} << 12 * field(word, 22, 1);
    out.add(Add, to, from, field(word, 30, 1) != 0 ? -amount : amount);
  } else if ((word & 0xffe0001f) == 0xd280000c) {  // mov x12, a constant
    out.add(Set, RegisterRole::Probe, RegisterRole::Other, field(word, 5, 16));
  } else if ((word & 0xbfffffff) == 0x8b2c63ff) {  // add or sub sp, sp, x12
    out.add(Shift, RegisterRole::Sp, RegisterRole::Probe, field(word, 30, 1) != 0 ? -1 : 1);
  } else if ((word & 0xffe00000) == 0xcb200000 && from == RegisterRole::Sp) {  // sub of a register
    out.add(Clobber, to);
  } else if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000) {
    out.add(Add, to, RegisterRole::Other);  // the only others that can write sp
  } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
    out.add(Clobber, data_role(word, 0));
  }
}

// adrp x16; ldr x17, [x16, offset]; add x16, x16, offset; br x17
std::optional<Address> plt_slot(std::span<const uint8_t> bytes, Address address) {
  const uint32_t page = word_at(bytes, 0);
  const uint32_t load = word_at(bytes, 1);
  if (!is_adrp(page) || field(page, 0, 5) != 16 || (load & 0xffc003ff) != 0xf9400211 ||
      word_at(bytes, 3) != 0xd61f0220) {
    return std::nullopt;
  }
  return adrp_page(page, address) + uint64_t{field(load, 10, 12)} * 8;
}

std::optional<Instruction> decode(std::span<const uint8_t> bytes, Address address) {
  if (bytes.size() < kSize || address % kSize != 0) return std::nullopt;
  const uint32_t word = word_at(bytes, 0);
  Instruction out;
  out.length = kSize;
  out.is_padding = word == 0 || word == 0xd503201f;
  if (const std::optional<Address> slot = plt_slot(bytes, address)) {
    out.length = 4 * kSize;
    out.flow = Flow::Jump;
    out.target = {Target::Kind::Slot, *slot};
  } else if (const std::optional<Transfer> transfer = parse_transfer(word)) {
    describe_transfer(*transfer, address_role(word, 5), out);
  } else if (!describe_flow(word, address, out)) {
    describe_arithmetic(word, out);
  }
  if (out.flow == Flow::Call) out.add(Clobber, RegisterRole::Link);
  return out;
}

std::optional<Target> call_before(std::span<const uint8_t> bytes, Address end, Range code) {
  if (bytes.size() < kSize) return std::nullopt;
  const std::optional<Instruction> call = decode(bytes.last(kSize), end - kSize);
  if (!call || call->flow != Flow::Call) return std::nullopt;
  const bool strays =
      call->target.kind == Target::Kind::Direct && !code.contains(call->target.address);
  return strays ? std::nullopt : std::optional(call->target);
}

// An address is made by adrp and add, which may lie far apart: the add's low bits must do.
bool refers_to(std::span<const uint8_t> bytes, Address address, Address wanted) {
  for (size_t i = 0; i < bytes.size() / kSize; ++i, address += kSize) {
    const uint32_t word = word_at(bytes, i);
    const bool adds = (word & 0xffc00000) == 0x91000000 && field(word, 5, 5) < 29;
    if (adds && field(word, 10, 12) == wanted % 4096) return true;
    if ((word & 0x9f000000) == 0x10000000 && address + adr_offset(word) == wanted) return true;
    Instruction jump;
    describe_flow(word, address, jump);
    if (jump.flow != Flow::Call && jump.target == Target{Target::Kind::Direct, wanted}) return true;
  }
  return false;
}

}  // namespace

const InstructionSet kAarch64{decode, call_before, refers_to, 0};

}  // namespace stacksnap::arch
