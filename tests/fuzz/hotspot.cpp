// The input is all of a process's memory. It opens with the four exports, and ends with a stack.
#include <sys/syscall.h>

#include <cstdlib>

#include "bytes.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/jvm.h"

using namespace stacksnap;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kStackSize = 128;
  if (size < kStackSize) return 0;
  const auto memory = std::make_shared<Bytes>();
  memory->all = {data, size};
  const auto jvm = hotspot::make_reader({memory,
                                         nullptr,
                                         {{.facts = hotspot::ExportAddresses{0, 8, 16, 24}}},
                                         {.lines = true, .holders = true}});
  // The second time, what the first has learned is checked.
  for (int look = 0; look < 2; ++look) {
    Snapshot copy{.stacks = {{size - kStackSize, {data + size - kStackSize, data + size}}}};
    jvm->read_still(1, copy);
    jvm->read_rest(copy, false);
    jvm->thread_name(1, 0);
    if (const auto lock = jvm->awaited_lock(1, {SYS_futex}, copy)) lock->read_turn();
    const auto* code = static_cast<const hotspot::JavaCode*>(copy.generated.get());
    if (code == nullptr) return 0;
    std::vector<ScriptFrame> frames;
    for (const auto& [address, method] : code->methods) {
      if (method) frames.push_back({method->function, 3});
    }
    for (const auto& [address, site] : code->sites) {
      if (site) frames.insert(frames.end(), site->frames.begin(), site->frames.end());
    }
    for (const auto& frame : frames) {
      const auto& function = frame.function;
      const int offset = frame.offset;
      if (function->name.empty() || function->line_at(function->line_table, 0, offset) < 0) abort();
    }
  }
  return 0;
}
