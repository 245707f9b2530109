#include "arch/instruction.h"

#include <cstring>

#include "arch/x86_64/encoding.h"

namespace stacksnap::arch {
namespace {

using x86_64::Encoding;
using enum Effect::Kind;

RegisterRole role(unsigned number) {
  return number == 4    ? RegisterRole::Sp
         : number == 5  ? RegisterRole::Fp
         : number == 11 ? RegisterRole::Probe
                        : RegisterRole::Other;
}

void push(Instruction& out, RegisterRole reg) {
  out.add(Add, RegisterRole::Sp, RegisterRole::Sp, -8);
  out.add(Store, reg, RegisterRole::Sp);
}

void pop(Instruction& out, RegisterRole reg) {
  out.add(Load, reg, RegisterRole::Sp);
  out.add(Add, RegisterRole::Sp, RegisterRole::Sp, 8);
}

// Returns whether it is a transfer of control.
bool describe_flow(const Encoding& e, Address next, Instruction& out) {
  const uint8_t op = e.opcode;
  const unsigned group = e.reg & 7;
  const Target direct{Target::Kind::Direct, next + e.immediate};
  const auto go = [&](Flow flow, Target target = {}) {
    out.flow = flow;
    out.target = target;
    return true;
  };
  if (e.vector || e.map > 1) return false;
  if (e.map == 1) {
    if ((op & 0xf0) == 0x80) return go(Flow::Branch, direct);
    return (op == 0x0b || op == 0xb9 || op == 0xff) && go(Flow::Trap);
  }
  if ((op & 0xf0) == 0x70 || (op & 0xfc) == 0xe0) return go(Flow::Branch, direct);
  if (op == 0xe8) return go(Flow::Call, direct);
  if (op == 0xe9 || op == 0xeb) return go(Flow::Jump, direct);
  if (op == 0xcc || op == 0xf4 || op == 0xca || op == 0xcb || op == 0xcf) return go(Flow::Trap);
  if (op == 0xc2 || op == 0xc3) {
    pop(out, RegisterRole::Link);
    return go(Flow::Return);
  }
  if (op != 0xff || (group != 2 && group != 4)) return false;
  return go(group == 2 ? Flow::Call : Flow::Jump,
            e.from_pc ? Target{Target::Kind::Slot, next + e.displacement} : Target{});
}

// Returns whether it is one that pushes or pops.
bool describe_stack(const Encoding& e, Instruction& out) {
  const uint8_t op = e.opcode;
  if ((op & 0xf8) == 0x50) {
    push(out, role(e.rm));
  } else if ((op & 0xf8) == 0x58 || op == 0x8f) {
    pop(out, e.in_memory ? RegisterRole::Other : role(e.rm));
  } else if (op == 0x68 || op == 0x6a || op == 0x9c || (op == 0xff && (e.reg & 7) == 6)) {
    push(out, RegisterRole::Other);
  } else if (op == 0x9d) {
    pop(out, RegisterRole::Other);
  } else if (op == 0xc9) {  // leave
    out.add(Add, RegisterRole::Sp, RegisterRole::Fp);
    pop(out, RegisterRole::Fp);
  } else if (op == 0xc8) {  // enter, which no compiler emits
    out.add(Clobber, RegisterRole::Sp);
    out.add(Clobber, RegisterRole::Fp);
  } else {
    return false;
  }
  return true;
}

// Returns whether it is a move or a sum that can be followed exactly.
bool describe_arithmetic(const Encoding& e, Instruction& out) {
  const uint8_t op = e.opcode;
  const unsigned group = e.reg & 7;
  const RegisterRole reg = role(e.reg);
  const RegisterRole rm = role(e.rm);
  const bool with_constant = (op == 0x81 || op == 0x83) && !e.in_memory;
  if (with_constant && (group == 0 || group == 5)) {
    out.add(Add, rm, rm, group == 0 ? e.immediate : -e.immediate);
  } else if (with_constant && group == 4 && rm == RegisterRole::Sp && e.immediate < 0) {
    out.add(Align, rm, rm, -e.immediate);
  } else if (op == 0x89 && !e.in_memory) {
    out.add(Add, rm, reg);
  } else if (op == 0x8b && !e.in_memory) {
    out.add(Add, reg, rm);
  } else if ((op == 0x89 || op == 0x8b || op == 0x8d) && e.plain_base) {
    out.add(op == 0x89 ? Store : op == 0x8b ? Load : Add, reg, rm, e.displacement);
  } else if (op == 0x39 && !e.in_memory && rm == RegisterRole::Sp && reg == RegisterRole::Probe) {
    out.add(Reach, rm, reg);
  } else {
    return false;
  }
  return true;
}

// Members of a group of opcodes that, unlike the others, only read rm: cmp, test, mul and div.
bool only_reads(const Encoding& e) {
  const unsigned group = e.reg & 7;
  if (e.map == 1) return e.opcode == 0xba && group == 4;
  if ((e.opcode & 0xfc) == 0x80) return group == 7;
  return (e.opcode & 0xfe) == 0xf6 && group != 2 && group != 3;
}

std::optional<Instruction> decode(std::span<const uint8_t> bytes, Address address) {
  const std::optional<Encoding> e = x86_64::parse(bytes);
  if (!e) return std::nullopt;
  Instruction out;
  out.length = e->length;
  out.is_padding = e->map == 0 ? e->opcode == 0xcc || (e->opcode == 0x90 && e->rm == 0)
                               : e->map == 1 && e->opcode == 0x1f;
  if (describe_flow(*e, address + e->length, out)) return out;
  if (e->map == 0 && (describe_stack(*e, out) || (e->wide && describe_arithmetic(*e, out)))) {
    return out;
  }
  if (e->writes_reg) out.add(Clobber, role(e->reg));
  if (e->writes_rm && !only_reads(*e)) out.add(Clobber, role(e->rm));
  return out;
}

// Decoding backwards is ambiguous. The likeliest lengths come first: direct, then through a slot.
std::optional<Target> call_before(std::span<const uint8_t> bytes, Address end, Range code) {
  for (const size_t length : {5, 6, 2, 3, 4, 7}) {
    if (length > bytes.size()) continue;
    const std::optional<Instruction> call = decode(bytes.last(length), end - length);
    if (!call || call->flow != Flow::Call || call->length != length) continue;
    if (call->target.kind != Target::Kind::Direct || code.contains(call->target.address)) {
      return call->target;
    }
  }
  return std::nullopt;
}

// Every byte is tried as an opcode: a false match only costs a proof.
bool refers_to(std::span<const uint8_t> bytes, Address address, Address wanted) {
  for (size_t i = 1; i + 4 < bytes.size(); ++i) {
    const uint8_t before = bytes[i - 1];
    const uint8_t byte = bytes[i];
    if (before == 0xeb && address + i + 1 + static_cast<int8_t>(byte) == wanted) return true;
    int32_t displacement = 0;
    std::memcpy(&displacement, &bytes[i + 1], sizeof displacement);
    if (address + i + 5 + displacement != wanted) continue;
    const bool is_lea = before == 0x8d && (byte & 0xc7) == 0x05;
    if (is_lea || byte == 0xe9 || (before == 0x0f && (byte & 0xf0) == 0x80)) return true;
  }
  return false;
}

}  // namespace

const InstructionSet kX86_64{decode, call_before, refers_to, 8};

}  // namespace stacksnap::arch
