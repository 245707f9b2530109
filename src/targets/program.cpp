#include "targets/program.h"

#include "os/errand.h"
#include "os/inspect.h"
#include "os/procfs.h"

namespace stacksnap {

Program::Program(Pid pid, Tid tid)
    : Program(pid, tid, read_file(proc_path(tid, "auxv")).value_or("")) {}

Program::Program(Pid pid, Tid tid, const std::string& auxv)
    : memory_(std::make_shared<ProcessMemory>(tid)),
      code_(pid, tid, memory_, entry_point(auxv)),
      build_(read_build(tid)),
      main_stack_top_(read_stat(pid, tid).value_or(Stat()).stack_top),
      is_32_bit_(stacksnap::is_32_bit(auxv)) {}

void Program::try_memory() {
  trial_ = start_errand([memory = memory_] { return memory->current(); });
}

bool Program::memory_is_locked() const { return trial_.valid() && !is_done(trial_); }

}  // namespace stacksnap
