#include "arch/x86_64/encoding.h"

#include <algorithm>
#include <string_view>

namespace stacksnap::arch::x86_64 {
namespace {

// What follows each opcode, sixteen to a row.
//   .  no ModRM    !  not an instruction    o  writes the register in the opcode's low bits
//   m  ModRM       r  ModRM, writes reg     w  ModRM, writes rm     x  ModRM, writes both
// Capitals write one byte.
constexpr std::string_view kOperands =
    "WwRr..!!WwRr..!!"
    "WwRr..!!WwRr..!!"
    "WwRr..!!WwRr..!!"
    "WwRr..!!mmmm..!!"
    "!!!!!!!!!!!!!!!!"
    "........oooooooo"
    "!!!r!!!!.r.r...."
    "................"
    "Ww!wmmXxWwRrwrmw"
    "oooooooo..!....."
    "................"
    "OOOOOOOOoooooooo"
    "Ww..!!Ww......!."
    "WwWw!!!.mmmmmmmm"
    "..........!....."
    "!.!!..Ww......Ww";
constexpr std::string_view kOperandsAfter0F =
    "mmrr!.....!.!m.m"
    "mmmmmmmmmmmmmmmm"
    "mmmm!!!!mmmmrrmm"
    "......!.!!!!!!!!"
    "rrrrrrrrrrrrrrrr"
    "rmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmm.mmmmmmmm"
    "................"
    "WWWWWWWWWWWWWWWW"
    "...mwwmm...wwwmr"
    "Wwrwrrrrrmwwrrrr"
    "Xxmmmrmmoooooooo"
    "mmmmmmmrmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";

// The immediate's size. z: 4, or 2 with an operand-size prefix. v: the same, or 8 if wide.
constexpr std::string_view kImmediates =
    "00001z0000001z00"
    "00001z0000001z00"
    "00001z0000001z00"
    "00001z0000001z00"
    "0000000000000000"
    "0000000000000000"
    "00000000zz110000"
    "1111111111111111"
    "1z01000000000000"
    "0000000000000000"
    "888800001z000000"
    "11111111vvvvvvvv"
    "1120001z30200100"
    "0000000000000000"
    "1111111144010000"
    "0000000000000000";

constexpr size_t kLengthLimit = 15;
constexpr unsigned kRexW = 8, kRexR = 4, kRexX = 2, kRexB = 1;

// Reads zeros past the end, so that the length is checked only once.
class Bytes {
 public:
  explicit Bytes(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  uint8_t next() { return used_++ < bytes_.size() ? bytes_[used_ - 1] : 0; }
  int64_t next_signed(unsigned size) {
    if (size == 0) return 0;
    uint64_t value = 0;
    for (unsigned i = 0; i < size; ++i) value |= uint64_t{next()} << 8 * i;
    const unsigned spare = 64 - 8 * size;
    return static_cast<int64_t>(value << spare) >> spare;
  }
  size_t used() const { return used_; }
  bool overrun() const { return used_ > std::min(bytes_.size(), kLengthLimit); }

 private:
  std::span<const uint8_t> bytes_;
  size_t used_ = 0;
};

struct Prefixes {
  unsigned rex = 0;
  bool short_operand = false;
  bool short_address = false;
};

bool is_legacy_prefix(uint8_t byte) {
  return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 || (byte & 0xfe) == 0xf2;
}

Prefixes read_opcode(Bytes& in, Encoding& out) {
  Prefixes prefixes;
  uint8_t byte = in.next();
  for (; !in.overrun() && (is_legacy_prefix(byte) || (byte & 0xf0) == 0x40); byte = in.next()) {
    prefixes.rex = is_legacy_prefix(byte) ? 0 : byte;
    prefixes.short_operand |= byte == 0x66;
    prefixes.short_address |= byte == 0x67;
  }
  if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
    const unsigned first = in.next();
    out.vector = true;
    out.map = byte == 0xc5 ? 1 : first & 7;
    prefixes.rex = 0x40 | (~first >> 5 & (byte == 0xc5 ? kRexR : 7));
    if (byte != 0xc5 && in.next() >= 0x80) prefixes.rex |= kRexW;
    if (byte == 0x62) in.next();
    byte = in.next();
  } else if (byte == 0x0f) {
    byte = in.next();
    out.map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
    if (out.map != 1) byte = in.next();
  }
  out.opcode = byte;
  out.wide = (prefixes.rex & kRexW) != 0;
  return prefixes;
}

char operands_of(const Encoding& e, const Prefixes& prefixes) {
  if (e.map == 0) return e.vector ? '!' : kOperands[e.opcode];
  if (e.map == 2 && e.opcode >= 0xf0 && e.opcode != 0xf3) return 'r';  // crc32, movbe and BMI
  if (e.map == 3 && e.opcode == 0xf0) return 'r';                      // rorx
  if (e.map != 1) return 'm';
  if (e.opcode == 0x7e && prefixes.short_operand) return 'w';  // movd
  if (!e.vector) return kOperandsAfter0F[e.opcode];
  return e.opcode == 0x77 ? '.' : e.opcode == 0xd7 ? 'r' : 'm';
}

void read_modrm(Bytes& in, unsigned rex, Encoding& out) {
  const unsigned modrm = in.next();
  const unsigned mode = modrm >> 6;
  unsigned base = modrm & 7;
  bool indexed = false;
  out.reg = (modrm >> 3 & 7) | ((rex & kRexR) != 0 ? 8 : 0);
  out.in_memory = mode != 3;
  out.from_pc = mode == 0 && base == 5;
  if (out.in_memory && base == 4) {
    const unsigned sib = in.next();
    indexed = (sib >> 3 & 7) != 4 || (rex & kRexX) != 0;
    base = sib & 7;
  }
  const bool no_base = mode == 0 && base == 5;
  out.rm = base | ((rex & kRexB) != 0 ? 8 : 0);
  out.plain_base = out.in_memory && !indexed && !no_base;
  out.displacement = in.next_signed(mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

unsigned immediate_size(const Encoding& e, const Prefixes& prefixes) {
  const uint8_t op = e.opcode;
  if (e.map == 1) {
    if ((op & 0xf0) == 0x80) return 4;
    const bool has_byte = (op & 0xfc) == 0x70 || op == 0x0f || op == 0xa4 || op == 0xac ||
                          op == 0xba || op == 0xc2 || (op >= 0xc4 && op <= 0xc6);
    return has_byte ? 1 : 0;
  }
  if (e.map != 0) return e.map == 3 ? 1 : 0;
  char size = kImmediates[op];
  if ((op & 0xfe) == 0xf6 && (e.reg & 7) < 2) size = op == 0xf6 ? '1' : 'z';  // test
  if (size == '8' && prefixes.short_address) return 4;
  if (size == 'v' && e.wide) return 8;
  if (size == 'v' || size == 'z') return prefixes.short_operand && !e.wide ? 2 : 4;
  return size - '0';
}

}  // namespace

std::optional<Encoding> parse(std::span<const uint8_t> bytes) {
  Bytes in(bytes);
  Encoding out;
  const Prefixes prefixes = read_opcode(in, out);
  const char operands = operands_of(out, prefixes);
  if (operands == '!') return std::nullopt;

  const bool one_byte = operands >= 'A' && operands <= 'Z';
  const char kind = one_byte ? operands - 'A' + 'a' : operands;
  if (kind == '.' || kind == 'o') {
    out.rm = (out.opcode & 7) | ((prefixes.rex & kRexB) != 0 ? 8 : 0);
  } else {
    read_modrm(in, prefixes.rex, out);
  }
  // Without REX, the byte registers that share sp's and fp's numbers are ah and ch.
  if (!one_byte || prefixes.rex != 0) {
    out.writes_reg = kind == 'r' || kind == 'x';
    out.writes_rm = !out.in_memory && (kind == 'w' || kind == 'x' || kind == 'o');
  }
  out.immediate = in.next_signed(immediate_size(out, prefixes));
  if (in.overrun()) return std::nullopt;
  out.length = in.used();
  return out;
}

}  // namespace stacksnap::arch::x86_64
