#include "sampler/runtime_readers.h"

#include "symbols/bytes.h"
#include "waits/thread_ids.h"

namespace stacksnap {

namespace {

// Whether the stack has the return addresses that its copy has.
bool is_in_same_calls(const Snapshot& copy, std::string_view now) {
  const StackCopy& stack = copy.stacks.front();
  for (size_t at = 0; at + sizeof(Address) <= stack.bytes.size(); at += sizeof(Address)) {
    const Address was = copy.word_at(stack.start + at).value_or(0);
    if (was == value_at<Address>(now, at)) continue;
    const Mapping* mapping = copy.space->find(was);
    if (mapping != nullptr && mapping->executable) return false;
  }
  return true;
}

}  // namespace

bool RuntimeReaders::is_scripted(const Process& process) const {
  return plan_.scripts && process.loaded && !process.loaded->code().runtimes().empty();
}

const RuntimeReaders::Readers& RuntimeReaders::readers_of(Process& process) {
  static const Readers none;
  if (!is_scripted(process) || process.loaded->memory_is_locked()) return none;
  Program& program = *process.loaded;
  const FoundRuntimes& found = program.code().runtimes();
  ProcessState& state = processes_[process];
  if (state.program == program.serial() && state.found == found) return state.readers;

  state = {program.serial(), found};
  for (const Runtime* runtime : runtimes()) {
    ReaderSetup setup{program.shared_memory(),
                      program.code().space(),
                      {},
                      {plan_.script_lines, plan_.deadlocks, !plan_.retake}};
    std::ranges::copy_if(found, std::back_inserter(setup.files),
                         [&](const RuntimeFile& file) { return file.runtime == runtime; });
    if (setup.files.empty() || runtime->make_reader == nullptr) continue;
    if (auto reader = runtime->make_reader(setup))
      state.readers.emplace_back(runtime, std::move(reader));
  }
  return state.readers;
}

bool RuntimeReaders::is_preparing(Process& process) {
  return std::ranges::any_of(readers_of(process),
                             [](const auto& entry) { return entry.second->is_preparing(); });
}

Tid RuntimeReaders::inner_id(const Thread& thread) {
  Tid& id = threads_[thread].inner_id;
  if (id == 0) id = look_up_thread(thread.tid()).value_or(KnownThread()).inner();
  return id;
}

void RuntimeReaders::read_still(Thread& thread, Snapshot& copy) {
  for (const auto& [runtime, reader] : readers_of(thread.process))
    reader->read_still(inner_id(thread), copy);
}

// The thread has run on, so its script may not go with the copy. It does if no reading has differed
// for many rounds, and the thread is seen in the native calls of the copy again. One round would
// not do: its readings can fall in step with a loop.
void RuntimeReaders::read_running(Thread& thread, Snapshot& copy) {
  constexpr int kReadings = 8, kLeastMatches = 3, kLeastRounds = 10;
  read_still(thread, copy);
  if (!copy.script || copy.script->frames.empty()) return;
  const auto are_same = [](const Script& one, const Script& other) {
    return std::ranges::equal(one.frames, other.frames, {}, &ScriptFrame::function,
                              &ScriptFrame::function);
  };
  Script first = *copy.script;
  ThreadState& state = threads_[thread];
  state.rounds_unchanged = are_same(first, state.last_script) ? state.rounds_unchanged + 1 : 0;
  state.last_script = first;
  int matches = 0;
  const StackCopy& stack = copy.stacks.front();
  for (int i = 0; i < kReadings && copy.space && !first.unread; ++i) {
    const std::string now = thread.process.loaded->memory().bytes(stack.start, stack.bytes.size());
    matches += is_in_same_calls(copy, now) ? 1 : 0;
    read_still(thread, copy);
    first.unread = !are_same(first, *copy.script);
  }
  if (first.unread) state.rounds_unchanged = 0;
  const bool stayed = state.rounds_unchanged >= kLeastRounds && matches >= kLeastMatches;
  copy.script = stayed ? std::move(first) : Script{.unread = true, .runtime = first.runtime};
}

bool RuntimeReaders::read_rest(Thread& thread, Snapshot& copy, bool held) {
  bool whole = true;
  for (const auto& [runtime, reader] : readers_of(thread.process)) {
    copy.runtime = runtime;
    whole = reader->read_rest(copy, held) && whole;
    if (std::string trouble = reader->trouble(); !trouble.empty())
      warnings_.add(std::move(trouble));
  }
  return whole;
}

void RuntimeReaders::add_clue(Thread& thread, const Snapshot& copy, WaitClues& clues) {
  for (const auto& [runtime, reader] : readers_of(thread.process)) {
    auto lock = reader->awaited_lock(inner_id(thread), clues.call.call, copy);
    if (!lock) continue;
    clues.lock.reset();
    clues.descriptors.clear();
    clues.many_descriptors.clear();
    clues.wait.held = lock->held;
    clues.wait.on = std::move(lock->name);
    clues.wait.identity = lock->identity;
    clues.wait.timed = lock->timed;
    clues.turn = std::move(lock->turn);
    clues.read_turn = std::move(lock->read_turn);
    return;
  }
}

std::optional<std::string> RuntimeReaders::look_up_name(Thread& thread, uint64_t round) {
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
  for (const auto& [runtime, reader] : readers_of(process)) {
    std::string name = reader->thread_name(inner_id(thread), round);
    if (!name.empty()) return name;
  }
  // A name is not taken away, but it may be out of reach during a collection.
  return std::nullopt;
}

std::vector<std::pair<const Runtime*, TaskReader>> RuntimeReaders::task_readers(Process& process) {
  std::vector<std::pair<const Runtime*, TaskReader>> found;
  for (const auto& [runtime, reader] : readers_of(process)) {
    if (TaskReader read = reader->task_reader()) found.emplace_back(runtime, std::move(read));
  }
  return found;
}

}  // namespace stacksnap
