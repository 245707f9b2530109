#include "targets/program.h"

#include "os/background.h"
#include "os/inspect.h"
#include "os/procfs.h"

namespace stacksnap {

Program::Program(Pid pid, Tid tid)
    : Program(
          pid, tid,
          {std::make_shared<ProcessMemory>(tid), read_file(proc_path(tid, "auxv")).value_or("")}) {}

Program::Program(Pid pid, Tid tid, Opened opened)
    : memory_(std::move(opened.memory)),
      code_(pid, tid, memory_, entry_point(opened.auxv)),
      build_(read_build(tid)),
      main_stack_top_(read_stat(pid, tid).value_or(Stat()).stack_top),
      is_32_bit_(stacksnap::is_32_bit(opened.auxv)),
      is_unfinished_(!is_32_bit_ && entry_point(opened.auxv) == 0) {}

void Program::try_memory() {
  trial_ = run_in_background([memory = memory_] { return memory->current(); });
}

bool Program::memory_is_locked() const { return trial_.valid() && !is_done(trial_); }

}  // namespace stacksnap
