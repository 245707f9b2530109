// Tables in which an owner keeps what it alone knows of each thread or process. An entry starts
// afresh when its slot passes to another, so none ever sees what was kept of an earlier one.
#pragma once

#include <array>
#include <functional>

#include "targets/thread.h"

namespace stacksnap {

template <typename Value, typename Key, auto Serial>
class SlotTable {
 public:
  // The reference holds for as long as the key does.
  Value& operator[](const Key& key) {
    if (key.slot / kChunk >= chunks_.size()) [[unlikely]]
      grow(key.slot);
    Entry& entry = (*chunks_[key.slot / kChunk])[key.slot % kChunk];
    if (const uint64_t serial = std::invoke(Serial, key); entry.serial != serial) [[unlikely]] {
      renew(entry, serial);
    }
    return entry.value;
  }

 private:
  struct Entry {
    uint64_t serial = 0;
    Value value{};
  };
  // Out of line, so that the look-up itself is inlined into the loops over thousands of threads.
  [[gnu::noinline]] static void renew(Entry& entry, uint64_t serial) { entry = {serial, Value()}; }
  [[gnu::noinline]] void grow(size_t slot) {
    while (slot / kChunk >= chunks_.size()) chunks_.push_back(std::make_unique<Chunk>());
  }

  static constexpr size_t kChunk = 64;
  using Chunk = std::array<Entry, kChunk>;
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

template <typename Value>
using PerThread = SlotTable<Value, Thread, &Thread::serial>;

// For what an exec makes untrue.
template <typename Value>
using PerThreadUntilExec = SlotTable<Value, Thread, &Thread::generation>;

template <typename Value>
using PerProcess = SlotTable<Value, Process, &Process::serial>;

}  // namespace stacksnap
