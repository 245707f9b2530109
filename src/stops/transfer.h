// Calls that go on until all of their data has moved, and what is left of one that was cut short.
// Nothing here changes a process.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <optional>
#include <vector>

#include "core/registers.h"
#include "os/memory.h"

namespace stacksnap {

// Newer than some headers, and the same on every architecture.
constexpr long kIoUringEnter = 426;

struct Transfer {
  // Where its arguments have the data.
  enum class Shape {
    Buffer,    // address and size
    Vector,    // of pieces
    Message,   // a header, with a vector
    Messages,  // many headers; its size and result count those
    Events,    // of asynchronous I/O; its size is the least that it waits for
    File,      // another descriptor, whose offset the kernel moves on
  };

  Call call;
  Shape shape = Shape::Buffer;
  size_t descriptor_at = 0;  // which of the arguments it is
  size_t size_at = 2;
  bool has_offset = false;  // in a file, as the fourth argument
  bool receives = false;
  bool finishable = true;  // a second call could do the rest just as the first would have
  uint64_t size = 0;
  msghdr header{};
  std::vector<iovec> pieces;

  int descriptor() const { return static_cast<int>(call.args[descriptor_at]); }
};

// None for other calls, and for one whose own flags let it return early.
std::optional<Transfer> read_transfer(const Call& call, const ProcessMemory& memory);

// Whether a call that returned `result`, which is above 0, left any of it undone.
bool falls_short(const Transfer& transfer, uint64_t result, const ProcessMemory& memory);

std::vector<iovec> read_pieces(const ProcessMemory& memory, Address vector, uint64_t count);
uint64_t total_size(const std::vector<iovec>& pieces);

// The next call of a transfer. It has the same number as the first, so seccomp allows it.
struct Continuation {
  Call call;
  uint64_t size = 0;              // what it returns if nothing cuts it
  std::vector<uint64_t> scratch;  // words that it expects at the address given
};
constexpr size_t kScratchSize = sizeof(iovec) + sizeof(msghdr);
Continuation continuation(const Transfer& transfer, uint64_t done, Address scratch);

}  // namespace stacksnap
