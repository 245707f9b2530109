// Copies a thread's stack: all of it, and little else.
#pragma once

#include <memory>

#include "trace/channel.h"
#include "trace/program.h"

namespace stacksnap {

// What has been learned of where one thread's stacks end.
//
//   anchor -> | arguments, or glibc's data for the thread |
//             | thread-local variables                    |
//      top -> | the entry's frame                         |
//             | ...                                       |
//       sp -> | the innermost frame                       |
//             | red zone                                  |
struct StackExtent {
  Address anchor = 0;
  Address top = 0;  // from a walk, and only where it saves much
  bool top_misled = false;
  Range present;  // the most of its home stack that has been read
  // The size of the copy of a stack with no anchor, such as a fiber's, which may lie in a vast
  // heap.
  uint64_t modest = 32 << 10;

  void learn(const Hint& hint);
  bool can_grow() const;
};

// Copies into a buffer of its own, so that a stopped thread does not wait for an allocation.
class StackCopier {
 public:
  StackCopier();

  // Returns false if nothing could be read. `watched` says that we would have heard of an exec.
  bool copy(Program& program, Pid pid, Tid tid, StackExtent& extent, Address sp, bool watched);

  // After copy(), for Go, whose runtime reads the clock and calls C on a stack of its own: copies
  // the goroutine's too, if a short chain of frame pointers leads there.
  void follow_switch(Program& program, Tid tid, StackExtent& extent, Address fp);

  // Hands over the last copy.
  void fill(Snapshot& snapshot) const;

 private:
  struct Piece {
    Address start = 0;
    size_t offset = 0;
    size_t size = 0;
    bool at_home = false;
  };

  Piece copy_one(Program& program, Tid tid, StackExtent& extent, Address sp, size_t offset);

  std::vector<uint8_t> buffer_;
  std::array<Piece, 3> pieces_;  // at sp; what a signal interrupted; a goroutine's
  bool partial_ = false;
  bool watched_ = false;
};

}  // namespace stacksnap
