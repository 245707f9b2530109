// Machine code, from a module's file or from a live process, read a block at a time.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "arch/instruction.h"

namespace stacksnap {

// It keeps what it has read, so it is made for one piece of work and then dropped.
class CodeReader {
 public:
  // Copies bytes, and returns how many, from the start of the span, there were.
  using Source = std::function<size_t(Address, std::span<uint8_t>)>;

  // Nothing outside `bounds` is read.
  CodeReader(Source source, Range bounds, const arch::InstructionSet& set = arch::kInstructionSet)
      : source_(std::move(source)), bounds_(bounds), set_(set) {}

  // At most `size` bytes, of up to kMostBytes, that start or end at `address`.
  static constexpr size_t kMostBytes = 64;
  std::span<const uint8_t> after(Address address, size_t size);
  std::span<const uint8_t> before(Address address, size_t size);

  std::optional<arch::Instruction> decode(Address address) {
    return set_.decode(after(address, arch::kLongestInstruction), address);
  }

  const arch::InstructionSet& set() const { return set_; }

 private:
  Source source_;
  Range bounds_;
  const arch::InstructionSet& set_;
  std::unordered_map<Address, std::vector<uint8_t>> blocks_;
};

}  // namespace stacksnap
