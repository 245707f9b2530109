// The input is V8's layout, a byte for each field, and then all of a process's memory.
#include <array>
#include <bit>

#include "bytes.h"
#include "runtimes/node/heap.h"

using namespace stacksnap;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kHead = 32;
  if (size < kHead) return 0;
  std::array<int, sizeof(node::Layout) / sizeof(int)> fields{};
  std::copy_n(data + 4, fields.size(), fields.begin());
  Bytes memory;
  memory.all = {data + kHead, size - kHead};
  node::Heap heap(std::bit_cast<node::Layout>(fields), true);
  heap.bytecode_sizes = memory.bytes(0, 48);
  const Address first = Address{data[0]} * 8 + 1, second = Address{data[1]} * 8 + 1;
  heap.holder_of(memory, first);
  if (const auto unit = heap.read_bytecode(memory, memory, first, second))
    check(unit->frames_at(data[2]));
  if (const auto unit = heap.read_code(memory, memory, second)) {
    // Stubs have no function.
    if (unit->function.named) check(unit->frames_at(data[2]));
    unit->bytecode_offset(data[2]);
  }
  return 0;
}
