// A cache that drops what has not been asked for in a while.
#pragma once

#include <cstdint>
#include <unordered_map>

namespace stacksnap {

// Keyed by a number that is not used again, such as a serial. References hold until trim().
template <typename Value>
class Recent {
 public:
  Value& operator[](uint64_t serial) {
    Entry& entry = entries_[serial];
    entry.idle = 0;
    return entry.value;
  }

  // Drops what has gone unused through more than `patience` calls of this.
  void trim(unsigned patience) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry = entry->second.idle++ > patience ? entries_.erase(entry) : std::next(entry);
    }
  }

 private:
  struct Entry {
    Value value{};
    unsigned idle = 0;
  };
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace stacksnap
