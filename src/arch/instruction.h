// What one machine instruction does to the flow of control and to the stack frame. Both decoders
// are pure, and are built on every host, so that both can be tested anywhere.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "core/ids.h"

namespace stacksnap::arch {

// The registers that make up a frame.
enum class RegisterRole : uint8_t {
  Sp,
  Fp,
  Link,   // where a return goes; on x86-64 it exists only inside `ret`
  Probe,  // where compilers keep the end or the size of a large frame while they make it
  Other,
};

struct Effect {
  enum class Kind : uint8_t {
    Add,      // reg = base + amount
    Load,     // reg = [base + amount]
    Store,    // [base + amount] = reg
    Clobber,  // reg = something else
    Align,    // sp is rounded down to a multiple of amount
    Reach,    // sp is compared with Probe: the loop around this ends when they are equal
    Set,      // Probe = amount
    Shift,    // sp += amount * Probe
  };
  Kind kind = Kind::Clobber;
  RegisterRole reg = RegisterRole::Other;
  RegisterRole base = RegisterRole::Other;
  int64_t amount = 0;

  bool operator==(const Effect&) const = default;
};

enum class Flow : uint8_t { Next, Branch, Jump, Call, Return, Trap };

// Where a branch, jump or call goes.
struct Target {
  enum class Kind : uint8_t {
    Computed,
    Direct,  // to `address`
    Slot,    // to the pointer that is stored at `address`, as in a PLT
  };
  Kind kind = Kind::Computed;
  Address address = 0;

  bool operator==(const Target&) const = default;
};

struct Instruction {
  uint8_t length = 0;
  Flow flow = Flow::Next;
  Target target;
  bool is_padding = false;

  // In order. A call's own push is left out, since its return undoes it.
  std::span<const Effect> effects() const { return {effects_.data(), count_}; }
  void add(Effect::Kind kind, RegisterRole reg, RegisterRole base = RegisterRole::Other,
           int64_t amount = 0) {
    if (reg != RegisterRole::Other) effects_.at(count_++) = {kind, reg, base, amount};
  }

 private:
  std::array<Effect, 3> effects_{};
  size_t count_ = 0;
};

// Enough bytes for any one decoding.
constexpr size_t kLongestInstruction = 16;

struct InstructionSet {
  // None if `bytes`, which lie at `address`, do not start with a whole instruction.
  std::optional<Instruction> (*decode)(std::span<const uint8_t> bytes, Address address);

  // The call that ends where `bytes` do, at `end`. A direct one must stay within `code`.
  std::optional<Target> (*call_before)(std::span<const uint8_t> bytes, Address end, Range code);

  // Whether `bytes` may take the address `wanted`, or jump there: anything but call it.
  bool (*refers_to)(std::span<const uint8_t> bytes, Address address, Address wanted);

  // How many bytes a call pushes.
  int64_t pushed_by_call;
};

extern const InstructionSet kX86_64;
extern const InstructionSet kAarch64;

#if defined(__x86_64__)
inline constexpr const InstructionSet& kInstructionSet = kX86_64;
#else
inline constexpr const InstructionSet& kInstructionSet = kAarch64;
#endif

}  // namespace stacksnap::arch
