// Many small reads close together, as a few larger ones. It keeps what it has read, so it is made
// for one piece of work and then dropped.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "core/memory.h"

namespace stacksnap {

class ReadAhead final : public Memory {
 public:
  explicit ReadAhead(const Memory& source) : source_(source) {}

  using Memory::read;
  size_t read(Address address, std::span<uint8_t> into) const override {
    if (into.size() > kBlock) return source_.read(address, into);
    if (blocks_.size() > kMostBlocks) blocks_.clear();
    size_t done = 0;
    while (done < into.size()) {
      const size_t offset = (address + done) % kBlock;
      const auto [block, is_new] = blocks_.try_emplace(address + done - offset);
      if (is_new) block->second = source_.bytes(block->first, kBlock);
      if (block->second.size() <= offset) break;
      done += block->second.copy(reinterpret_cast<char*>(&into[done]), into.size() - done, offset);
    }
    return done;
  }

 private:
  static constexpr size_t kBlock = 1024;
  static constexpr size_t kMostBlocks = 16 << 10;

  const Memory& source_;
  mutable std::unordered_map<Address, std::string> blocks_;
};

}  // namespace stacksnap
