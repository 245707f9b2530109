// The input is a version, and then all of a process's memory, which is also the thread's stack.
#include "bytes.h"
#include "runtimes/ruby/frames.h"

using namespace stacksnap;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr const char* kVersions[] = {"3.1.2", "3.2.2", "3.3.6", "3.4.1", "4.0.0"};
  if (size < 8) return 0;
  Bytes memory;
  memory.all = {data + 8, size - 8};
  const ruby::Objects objects{*ruby::layout_of(kVersions[data[0] % std::size(kVersions)]), memory};
  ruby::find_roots(objects, {0, std::min<size_t>(size, 64)});
  Snapshot copy;
  copy.stacks.push_back({0, {data + 8, data + size}});
  ruby::Frames frames(objects, Address{data[1]} * 8, {.lines = true, .hurried = false});
  ruby::Frames::Receiver receiver;
  // The second time, what the first has learned is checked.
  for (int round = 0; round < 2; ++round) check(frames.read(8, copy, receiver).frames);
  return 0;
}
