// What has been learned of where one thread's stacks end. Nothing here touches a process.
#pragma once

#include "core/raw_sample.h"

namespace stacksnap {

// A copy that is larger than this keeps other stopped threads waiting for too long.
constexpr size_t kSmallCopy = 128 << 10;

// A thread's own stack is copied from sp to the top:
//
//   anchor -> | arguments, or glibc's data for the thread |
//             | thread-local variables                    |
//      top -> | the entry's frame                         |
//             | ...                                       |
//       sp -> | the innermost frame                       |
//             | red zone                                  |
//
// A fiber's stack may lie anywhere in a vast heap. Of that, heap_least() bytes are copied, and more
// up to heap_limit() for as long as they hold return addresses.
class StackExtent {
 public:
  Address anchor = 0;
  Range present;  // the most of its own stack that has been read

  Address top() const { return top_; }  // from a walk, and only where it saves much; or 0
  size_t heap_least() const { return heap_least_; }
  size_t heap_limit() const { return heap_limit_; }

  // Where its walks have gone on from one stack to another, and whether to copy those did no good.
  const std::vector<Address>& links() const { return links_; }
  bool links_misled() const { return links_misled_; }

  // Each size follows from the copy that the hint is about, so hints that have queued up do no more
  // than one would.
  void learn(const Hint& hint);

  // How much the next copy may well want.
  size_t expected() const { return expected_; }
  void note_wanted(size_t bytes) { expected_ = std::max(bytes, expected_ - expected_ / 64); }

 private:
  static constexpr size_t kLeastHeapCopy = 32 << 10;

  std::vector<Address> links_;
  bool links_misled_ = false;
  Address top_ = 0;
  bool top_misled_ = false;
  size_t heap_least_ = kLeastHeapCopy;
  size_t heap_limit_ = kSmallCopy;
  size_t heap_needed_ = 0;  // the most, lately
  size_t expected_ = 0;
};

}  // namespace stacksnap
