#include "unwind/code_reader.h"

#include <algorithm>

namespace stacksnap {

std::span<const uint8_t> CodeReader::after(Address address, size_t size) {
  constexpr uint64_t kBlock = 1024;
  if (!bounds_.contains(address)) return {};
  const Address start = std::max(address - address % kBlock, bounds_.start);
  auto [entry, is_new] = blocks_.try_emplace(start);
  std::vector<uint8_t>& block = entry->second;
  if (is_new) {
    // Blocks overlap, so that no request spans two.
    block.resize(std::min(kBlock + kMostBytes, bounds_.end - start));
    block.resize(source_(start, block));
  }
  const size_t offset = std::min(address - start, block.size());
  return std::span(block).subspan(offset, std::min(size, block.size() - offset));
}

std::span<const uint8_t> CodeReader::before(Address address, size_t size) {
  constexpr uint64_t kPage = 4096;
  if (address <= bounds_.start) return {};
  // The page before this one may not be there.
  for (const uint64_t room : {address - bounds_.start, address % kPage}) {
    const size_t wanted = std::min(size, room);
    const std::span<const uint8_t> bytes = after(address - wanted, wanted);
    if (bytes.size() == wanted) return bytes;
  }
  return {};
}

}  // namespace stacksnap
