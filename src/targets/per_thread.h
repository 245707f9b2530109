// Tables in which an owner keeps what it alone knows of each thread or process. An entry starts
// afresh when its slot passes to another, so none ever sees what was kept of an earlier one.
#pragma once

#include <deque>
#include <functional>

#include "targets/thread.h"

namespace stacksnap {

template <typename Value, typename Key, auto Serial>
class SlotTable {
 public:
  // The reference holds for as long as the key does.
  Value& operator[](const Key& key) {
    if (key.slot >= entries_.size()) entries_.resize(key.slot + 1);
    Entry& entry = entries_[key.slot];
    if (const uint64_t serial = std::invoke(Serial, key); entry.serial != serial) {
      entry = {serial, Value()};
    }
    return entry.value;
  }

 private:
  struct Entry {
    uint64_t serial = 0;
    Value value;
  };
  std::deque<Entry> entries_;
};

template <typename Value>
using PerThread = SlotTable<Value, Thread, &Thread::serial>;

// For what an exec makes untrue.
template <typename Value>
using PerThreadUntilExec = SlotTable<Value, Thread, &Thread::generation>;

template <typename Value>
using PerProcess = SlotTable<Value, Process, &Process::serial>;

}  // namespace stacksnap
