#include "sampler/scripts.h"

#include <fmt/core.h>

#include "waits/thread_ids.h"

namespace stacksnap {
namespace {

// Whether the interpreter's code may be anywhere on the stack.
bool may_be_in(Range code, const Snapshot& copy) {
  bool found = false;
  size_t unsearched = 0;
  for (const StackCopy& stack : copy.stacks) unsearched += stack.bytes.size() / sizeof(Address);
  visit_words(copy, [&](Address word) {
    found = found || code.contains(word);
    unsearched -= unsearched > 0 ? 1 : 0;
  });
  return found || unsearched > 0;
}

}  // namespace

bool Scripts::is_scripted(const Process& process) const {
  return plan_.scripts && process.loaded && process.loaded->code().python().anchors.version != 0;
}

python::Interpreter* Scripts::interpreter_of(Process& process) {
  if (!is_scripted(process) || process.loaded->memory_is_locked()) return nullptr;
  Program& program = *process.loaded;
  const python::Anchors& anchors = program.code().python().anchors;
  ProcessState& state = processes_[process];
  if (state.interpreter && state.program == program.serial() &&
      state.interpreter->runtime().anchors == anchors) {
    return state.interpreter.get();
  }
  state = {program.serial()};
  if (const auto layout = python::read_layout(program.memory(), anchors)) {
    state.interpreter = std::make_shared<python::Interpreter>(
        python::Runtime{program.shared_memory(), *layout, anchors}, plan_.script_lines);
  } else if (!python::is_known(anchors.version)) {
    warnings_.add(fmt::format(
        "Python {} is not a version that stacksnap can read, so only its native frames are shown; "
        "3.8 to 3.15 are",
        python::version_text(anchors.version)));
  }
  return state.interpreter.get();
}

Tid Scripts::inner_id(const Thread& thread) {
  Tid& id = threads_[thread].inner_id;
  if (id == 0) id = look_up_thread(thread.tid()).value_or(KnownThread()).inner();
  return id;
}

Script Scripts::read(Thread& thread, const Snapshot& copy) {
  python::Interpreter* interpreter = interpreter_of(thread.process);
  if (interpreter == nullptr || !may_be_in(thread.process.loaded->code().python().code, copy)) {
    return {};
  }
  return interpreter->read_script(inner_id(thread), copy);
}

void Scripts::add_clue(Thread& thread, WaitClues& clues) {
  const python::Interpreter* interpreter =
      clues.call.name == "futex" ? interpreter_of(thread.process) : nullptr;
  const Address gil =
      interpreter != nullptr ? interpreter->awaited_gil(clues.call.call.args[0]) : 0;
  if (gil == 0) return;
  clues.lock.reset();
  clues.wait.held = Held::Gil;
  clues.wait.on = "GIL";
  if (!plan_.deadlocks) return;
  clues.read_turn = [runtime = interpreter->runtime(), gil] {
    auto holder = python::read_gil_holder({*runtime.memory, runtime.layout}, gil);
    return LockTurn{std::move(holder.ids), holder.switches};
  };
  clues.turn = clues.read_turn();
}

std::optional<std::string> Scripts::look_up_name(Thread& thread, uint64_t round) {
  Process& process = thread.process;
  // A process that --thread has yet to choose is not listed for any capture.
  const bool may_be_unlisted = !plan_.threads.empty() || !process.loaded;
  if (!plan_.scripts || (!may_be_unlisted && !is_scripted(process))) return std::nullopt;
  // Names are mostly given as a thread starts.
  ThreadState& state = threads_[thread];
  const Time now = Clock::now();
  if (now < state.name_due) return std::nullopt;
  state.name_due = now + state.name_interval;
  state.name_interval = std::min<Duration>(2 * state.name_interval, std::chrono::milliseconds(500));
  Program& program = process.program(thread.tid());
  if (may_be_unlisted && !program.memory_is_locked()) program.code().update(thread.tid());
  python::Interpreter* interpreter = interpreter_of(process);
  return interpreter != nullptr ? interpreter->thread_name(inner_id(thread), round) : "";
}

TaskReader Scripts::task_reader(Process& process) {
  const python::Interpreter* interpreter = interpreter_of(process);
  if (interpreter == nullptr) return nullptr;
  TaskReader& reader = processes_[process].task_reader;
  if (!reader) {
    reader = [tasks = std::make_shared<python::Tasks>(interpreter->runtime(), plan_.script_lines)] {
      return tasks->read();
    };
  }
  return reader;
}

}  // namespace stacksnap
