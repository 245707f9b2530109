// A runtime uses the addresses of its functions again. So each reading comes with the bytes that it
// rests on, and holds for as long as they do.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/memory.h"

namespace stacksnap {

struct Proof {
  std::vector<Range> ranges;
  std::string bytes;

  bool holds(const Memory& memory) const {
    std::string now(bytes.size(), 0);
    return memory.read_again(ranges, {reinterpret_cast<uint8_t*>(now.data()), now.size()}) &&
           now == bytes;
  }
};

// Notes all that is read through it.
class Witness final : public Memory {
 public:
  Witness(const Memory& source, Proof& proof) : source_(source), proof_(proof) {}

  using Memory::read;
  size_t read(Address address, std::span<uint8_t> into) const override {
    const size_t size = source_.read(address, into);
    if (size == 0) return 0;
    proof_.ranges.push_back({address, address + size});
    proof_.bytes.append(reinterpret_cast<const char*>(into.data()), size);
    return size;
  }

 private:
  const Memory& source_;
  Proof& proof_;
};

template <typename Value>
struct Proven {
  std::shared_ptr<const Value> value;
  Proof proof;
};

template <typename Value>
using ProvenCache = std::unordered_map<Address, Proven<Value>>;
template <typename Value>
using Wanted = std::unordered_map<Address, std::shared_ptr<const Value>>;

// Null if it could not be read.
template <typename Value>
const Value* value_for(const Wanted<Value>& wanted, Address address) {
  const auto found = wanted.find(address);
  return found != wanted.end() ? found->second.get() : nullptr;
}

// Fills in what was known before and is still so, mostly in one system call.
template <typename Value>
void recall(const Memory& memory, ProvenCache<Value>& cache, Wanted<Value>& wanted) {
  constexpr size_t kMostKnown = 30'000;
  if (cache.size() > kMostKnown) cache.clear();
  Proof all;
  for (auto& [address, value] : wanted) {
    const auto known = cache.find(address);
    if (known == cache.end()) continue;
    value = known->second.value;
    std::ranges::copy(known->second.proof.ranges, std::back_inserter(all.ranges));
    all.bytes += known->second.proof.bytes;
  }
  if (all.ranges.empty()) return;
  std::string now(all.bytes.size(), 0);
  const bool is_read =
      memory.read_again(all.ranges, {reinterpret_cast<uint8_t*>(now.data()), now.size()});
  if (is_read && now == all.bytes) return;
  size_t at = 0;
  for (auto& [address, value] : wanted) {
    if (!value) continue;
    const Proof& proof = cache[address].proof;
    const bool holds =
        is_read ? now.compare(at, proof.bytes.size(), proof.bytes) == 0 : proof.holds(memory);
    at += proof.bytes.size();
    if (holds) continue;
    value = nullptr;
    cache.erase(address);
  }
}

// Fills in the rest by `read(witness, address)`, which gives an optional. Returns false if the
// deadline came first.
template <typename Value, typename Read>
bool learn(const Memory& memory, ProvenCache<Value>& cache, Wanted<Value>& wanted, Time deadline,
           Read read) {
  for (auto& [address, value] : wanted) {
    if (value) continue;
    if (Clock::now() > deadline) return false;
    Proof proof;
    std::optional<Value> found = read(Witness(memory, proof), address);
    if (!found) continue;
    value = std::make_shared<const Value>(std::move(*found));
    cache[address] = {value, std::move(proof)};
  }
  return true;
}

}  // namespace stacksnap
