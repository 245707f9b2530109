// The input is a version, and then all of a process's memory, with the runtime at address 0.
#include <cstdlib>

#include "bytes.h"
#include "runtimes/python/tasks.h"

using namespace stacksnap;

namespace {

void check(const Script& script) {
  for (const ScriptFrame& frame : script.frames) {
    const ScriptFunction& function = *frame.function;
    if (function.line_at(function.line_table, function.first_line, frame.offset) < 0) abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 8) return 0;
  const auto memory = std::make_shared<Bytes>();
  memory->all = {data + 8, size - 8};
  const python::Anchors anchors{0x030000f0 | uint32_t{data[0]} << 16, 0, Address{data[1]} * 8};
  const auto layout = python::read_layout(*memory, anchors);
  if (!layout) return 0;
  python::Interpreter interpreter({memory, *layout, anchors}, true);
  // The second time, what the first has learned is checked.
  for (uint64_t round = 1; round <= 2; ++round) {
    check(interpreter.read_script(1, {}));
    interpreter.thread_name(1, round);
  }
  if (const Address gil = interpreter.awaited_gil(data[2])) {
    python::read_gil_holder({*memory, *layout}, gil);
  }
  for (const TaskGroup& group : python::Tasks({memory, *layout, anchors}, true).read({}).groups)
    check(group.script);
  return 0;
}
