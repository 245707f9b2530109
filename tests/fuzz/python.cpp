// The input is a version, and then all of a process's memory, with the runtime at address 0.
#include <sys/syscall.h>

#include <cstdlib>

#include "bytes.h"
#include "runtimes/python/reader.h"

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
  // Its code is at 0, as a snapshot's pc is.
  const auto reader = python::make_reader(
      {memory, nullptr, {{.facts = anchors, .code = {0, 1}}}, {.lines = true, .holders = true}});
  // The second time, what the first has learned is checked.
  for (uint64_t round = 1; round <= 2; ++round) {
    Snapshot copy;
    reader->read_still(1, copy);
    check(*copy.script);
    reader->thread_name(1, round);
    const auto lock = reader->awaited_lock(1, {SYS_futex, {data[2]}}, copy);
    if (lock && lock->read_turn) lock->read_turn();
  }
  if (const TaskReader tasks = reader->task_reader()) {
    for (const TaskGroup& group : tasks({}).groups) check(group.script);
  }
  return 0;
}
