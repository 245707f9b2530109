#include "runtimes/hotspot/zgc.h"

#include <bit>
#include <map>

#include "symbols/bytes.h"

namespace stacksnap::hotspot {
namespace {

// Thomas Wang's, which the tables are filled by.
uint32_t hash_of(uint32_t key) {
  key = ~key + (key << 15);
  key ^= key >> 12;
  key += key << 2;
  key = (key ^ key >> 4) * 2057;
  return key ^ key >> 16;
}

}  // namespace

Zgc::Zgc(const Vm& vm)
    : vm_(vm),
      has_generations_(vm("ZGenerational") != 0 || vm.tables.version() >= 24),
      prefix_(!has_generations_ && vm.tables.has("XHeap::_page_table") ? "X" : "Z") {
  // The JVM does not say where the generations have their tables of forwardings. They come after
  // the table of pages, and each is a count and a pointer as that is. Their counts equal its count,
  // or, where that has been rounded up, each other.
  constexpr size_t kSearched = 32 << 10;
  const Address heap =
      vm("Universe::_collectedHeap") + vm.tables.place(prefix_ + "CollectedHeap::_heap");
  const std::string rest =
      vm.memory.bytes(heap + vm.tables.place(prefix_ + "Heap::_page_table"), kSearched);
  std::map<uint64_t, std::vector<Address>> by_count;
  for (size_t at = 16; at < rest.size() && tables_.empty(); at += 8) {
    const auto count = value_at<uint64_t>(rest, at);
    const auto pointer = value_at<Address>(rest, at + 8);
    if (count - 1 >= value_at<uint64_t>(rest, 0) || pointer <= UINT32_MAX || pointer % 4096 != 0)
      continue;
    by_count[count].push_back(pointer);
    if (has_generations_ ? by_count[count].size() == 2 : count == value_at<uint64_t>(rest, 0))
      tables_ = by_count[count];
  }
}

uint64_t Zgc::global(const char* name) const {
  const std::string owner = prefix_ + "GlobalsForVMStructs::";
  return vm_.memory.word(vm_(vm_(owner + "_instance_p"), owner + '_' + prefix_ + name));
}

// An entry has a bit that it is in use, 45 of the new offset, and the object's number in its page.
uint64_t Zgc::forwarded(size_t table, uint64_t offset) const {
  constexpr int kGranuleBits = 21, kMostProbes = 64;
  const std::string type = prefix_ + "Forwarding";
  const Address page =
      table < tables_.size() ? vm_.memory.word(tables_[table] + 8 * (offset >> kGranuleBits)) : 0;
  if (page == 0) return offset;
  const auto field = [&](const char* name) {
    return vm_.memory.word(page + vm_.tables.place(type + name));
  };
  const uint64_t number = (offset - field("::_virtual")) >> field("::_object_alignment_shift") % 64;
  const uint64_t mask = field("::_entries") - 1;
  for (uint64_t i = 0, slot = hash_of(number); i < kMostProbes; ++i, ++slot) {
    const uint64_t entry = vm_.memory.word(page + vm_.tables.place(type) + 8 * (slot & mask));
    if (entry % 2 == 0) break;
    if (entry >> 46 == number) return entry << 18 >> 19;
  }
  return offset;
}

bool Zgc::has_moved(Address from, Address to) const {
  const uint64_t mask = global("AddressOffsetMask");
  return forwarded(0, from & mask) == (to & mask) || forwarded(1, from & mask) == (to & mask);
}

Address Zgc::resolve(uint64_t reference) const {
  const uint64_t mask = global("AddressOffsetMask");
  if (!has_generations_) {
    const uint64_t remapped = (mask + 1) << 2;
    const bool is_stale = (reference & global("AddressBadMask") & ~remapped) != 0;
    // Each colour is a view of the same memory. With one view, an object has one address.
    return reference == 0
               ? 0
               : remapped | (is_stale ? forwarded(0, reference & mask) : reference & mask);
  }
  // One of four bits below the address tells in which epoch of each generation it was right.
  const int epochs = std::countr_zero(reference >> 12 | 8);
  const int stale = epochs ^ std::countr_zero(global("PointerLoadGoodMask") >> 12 | 8);
  const Address address = reference >> (13 + epochs);
  uint64_t offset = address & mask;
  if (address != 0 && (stale & 1) != 0) offset = forwarded(1, offset);
  if (address != 0 && (stale & 2) != 0 && offset == (address & mask)) offset = forwarded(0, offset);
  return (address & ~mask) | offset;
}

}  // namespace stacksnap::hotspot
