#include "runtimes/python/reader.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include "runtimes/python/locks.h"
#include "runtimes/python/tasks.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"

namespace stacksnap::python {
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

class Reader final : public RuntimeReader {
 public:
  Reader(std::shared_ptr<const Memory> memory, const Anchors& anchors, Range code,
         RuntimeOptions options)
      : memory_(std::move(memory)), anchors_(anchors), code_(code), options_(options) {}

  std::string trouble() const override {
    if (is_known(anchors_.version)) return {};
    return fmt::format(
        "Python {} is not a version that stacksnap can read, so only its native frames are shown; "
        "3.8 to 3.15 are",
        version_text(anchors_.version));
  }

  void read_still(Tid id, Snapshot& copy) override {
    const bool in_it = interpreter() != nullptr && may_be_in(code_, copy);
    copy.script = in_it ? interpreter_->read_script(id, copy) : Script();
    copy.script->runtime = &kPython;
    // No symbol shows the collector in a stripped build. With the GIL, only its thread can run.
    std::vector<ScriptFrame>& frames = copy.script->frames;
    if (options_.holders && !frames.empty() && copy.sight == Sight::Stopped &&
        interpreter_->is_collecting() && holds_gil(id)) {
      frames.insert(frames.begin(), {collection_, 0, frames[0].record, true});
    }
  }

  bool read_rest(Snapshot& copy, bool /*held*/) override {
    if (copy.script) return !copy.script->unread;
    copy.script.emplace();
    return false;
  }

  std::string thread_name(Tid id, uint64_t round) override {
    return interpreter() != nullptr ? interpreter_->thread_name(id, round) : "";
  }

  std::optional<RuntimeLock> awaited_lock(Tid /*id*/, const Call& futex,
                                          const Snapshot& copy) override {
    if (futex.number != SYS_futex || interpreter() == nullptr) return std::nullopt;
    const Address gil = interpreter_->awaited_gil(futex.args[0]);
    if (gil == 0) {
      if (!options_.holders || !copy.script || copy.script->frames.empty() ||
          copy.script->runtime != &kPython)
        return std::nullopt;
      if (!locks_) locks_ = std::make_unique<Locks>(interpreter_->runtime());
      return locks_->awaited(futex, copy, interpreter_->innermost());
    }
    RuntimeLock lock{.held = Held::Interpreter, .name = "GIL", .identity = gil};
    if (!options_.holders) return lock;
    lock.read_turn = [runtime = interpreter_->runtime(), gil] {
      auto holder = read_gil_holder({*runtime.memory, runtime.layout}, gil);
      return LockTurn{std::move(holder.ids), holder.switches};
    };
    lock.turn = lock.read_turn();
    return lock;
  }

  TaskReader task_reader() override {
    if (interpreter() == nullptr) return nullptr;
    if (!tasks_) tasks_ = std::make_shared<Tasks>(interpreter_->runtime(), options_.lines);
    return [tasks = tasks_](const TaskOrder& order) { return tasks->read(order); };
  }

 private:
  bool holds_gil(Tid id) const {
    const Instance& runtime = interpreter_->runtime();
    const Objects objects(*memory_, runtime.layout);
    const Address gil = gil_of(objects, anchors_.runtime,
                               objects.word(anchors_.runtime + runtime.layout.first_interpreter));
    return runtime.layout.free_threaded() ||
           std::ranges::count(read_gil_holder(objects, gil).ids, id) > 0;
  }

  // Null until it has started.
  Interpreter* interpreter() {
    if (interpreter_) return interpreter_.get();
    if (const auto layout = read_layout(*memory_, anchors_)) {
      interpreter_ =
          std::make_unique<Interpreter>(Instance{memory_, *layout, anchors_}, options_.lines);
    }
    return interpreter_.get();
  }

  std::shared_ptr<const Memory> memory_;
  Anchors anchors_;
  Range code_;
  RuntimeOptions options_;
  std::unique_ptr<Interpreter> interpreter_;
  std::unique_ptr<Locks> locks_;
  std::shared_ptr<Tasks> tasks_;
  std::shared_ptr<const ScriptFunction> collection_ = function_by_lines(kPython, "gc.collect");
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  Anchors all;
  Range code;
  for (const RuntimeFile& file : setup.files) {
    const auto anchors = std::any_cast<Anchors>(file.facts);
    if (anchors.asyncio_offsets != 0) all.asyncio_offsets = file.bias + anchors.asyncio_offsets;
    if (anchors.version == 0 || all.version != 0) continue;
    all.version = anchors.version;
    all.runtime = file.bias + anchors.runtime;
    code = file.code;
  }
  if (all.version == 0) return nullptr;
  return std::make_unique<Reader>(setup.memory, all, code, setup.options);
}

}  // namespace stacksnap::python
