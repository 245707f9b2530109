#include "runtimes/hotspot/jvm.h"

#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "arch/instruction.h"
#include "runtimes/hotspot/code.h"
#include "runtimes/hotspot/threads.h"
#include "runtimes/read_ahead.h"
#include "runtimes/scripts.h"

namespace stacksnap::hotspot {
namespace {

using namespace std::chrono_literals;

// Classes are unloaded only by a collection that begins after their last frame has returned. Before
// JDK 20 code is also freed by a sweeper, which has to pass it three times.
constexpr Duration kShortestSweeps = 20ms;

// Any word may be a return address, and so any may stand beside an interpreter's frame.
void note_addresses(const Snapshot& copy, JavaCode& code) {
  const auto note = [&](Address word) {
    if (code.cache.contains(word) && !code.interpreter.contains(word)) code.sites[word];
    return code.cache.contains(word);
  };
  note(copy.registers.pc);
  for (unsigned i = 0; i < Registers::kCount; ++i) note(copy.registers.get(i).value_or(0));
  for (const StackCopy& stack : copy.stacks) {
    for (size_t at = 0; at + 8 <= stack.bytes.size(); at += 8) {
      Address word = 0;
      std::memcpy(&word, &stack.bytes[at], sizeof word);
      const Address fp = stack.start + at - 8;
      if (!note(word) || !may_be_callers_sp(fp, copy.word_at(fp + kCallersSpAt).value_or(0)))
        continue;
      const Address method = copy.word_at(fp + kMethodAt).value_or(0);
      if (method % 8 == 0 && method > UINT16_MAX) code.methods[method];
    }
  }
}

class Jvm final : public RuntimeReader {
 public:
  Jvm(std::shared_ptr<const Memory> memory, const ExportAddresses& exports, RuntimeOptions options)
      : memory_(std::move(memory)), exports_(exports), options_(options) {}

  std::string trouble() const override { return trouble_; }

  void read_still(Tid /*id*/, Snapshot& /*copy*/) override {
    if (heap_ != 0) still_ = {collections(), Clock::now()};
  }

  bool read_rest(Snapshot& copy, bool held) override {
    const auto still = std::exchange(still_, std::nullopt);
    if (!is_ready()) return !trouble_.empty();
    copy.identity.prefers_runtime_name = true;
    const auto code = std::make_shared<JavaCode>(bounds_);
    copy.generated = code;
    // It gives back what it has not needed, while the JVM starts.
    code->interpreter.end += tables_->get(*memory_, interpreter_, "StubQueue::_buffer_limit");
    note_addresses(copy, *code);
    recall(*memory_, sites_, code->sites);
    recall(*memory_, methods_, code->methods);

    // What is read for the first time may have taken the place of what the thread was running.
    std::vector<Address> news;
    const bool whole = read_news(*code, news);
    const bool in_time =
        news.empty() || held ||
        (still && still->collections == collections() &&
         (tables_->version() >= 20 || Clock::now() - still->time < kShortestSweeps));
    if (in_time) return whole;
    for (const Address address : news) {
      code->methods.erase(address);
      code->sites.erase(address);
    }
    return false;
  }

  std::string thread_name(Tid id, uint64_t /*round*/) override {
    return is_ready() ? threads_->name(id) : "";
  }

  std::optional<RuntimeLock> awaited_lock(Tid id, const Call& futex,
                                          const Snapshot& /*copy*/) override {
    if (futex.number != SYS_futex) return std::nullopt;
    const bool timed = futex.args[3] != 0;
    auto lock = is_ready() ? threads_->awaited_lock(id, timed, options_.holders) : std::nullopt;
    if (!lock || !options_.holders) return lock;
    lock->read_turn = [threads = wait_stages_threads_, id, timed] {
      const auto read = [&] {
        return threads->awaited_lock(id, timed, true).value_or(RuntimeLock()).turn;
      };
      // A concurrent collector can move an object between two of the reads that lead to it.
      const LockTurn turn = read();
      return turn.holder_ids.empty() || turn.holder_ids[0] == 0 ? read() : turn;
    };
    return lock;
  }

  TaskReader task_reader() override {
    constexpr int kFirstWithThem = 21;
    if (!tasks_ && is_ready() && tables_->version() >= kFirstWithThem)
      tasks_ = make_task_reader(tables_, memory_, options_.lines);
    return tasks_;
  }

 private:
  struct Moment {
    uint64_t collections = 0;
    Time time;
  };

  uint64_t collections() const {
    return tables_->get(*memory_, heap_, "CollectedHeap::_total_collections");
  }

  bool is_ready() {
    if (heap_ != 0) return true;
    const Time started = Clock::now();
    if ((tables_ && !trouble_.empty()) || started < next_try_) return false;
    if (!tables_) {
      // The first reading may have begun before the tables were filled in.
      auto read = VmTables::read(*memory_, exports_);
      if (read && (read = VmTables::read(*memory_, exports_))) {
        tables_ = std::make_shared<VmTables>(std::move(*read));
      }
      next_try_ = Clock::now() + 4 * (Clock::now() - started);
      if (!tables_) return false;
    }
    const std::string fault = arch::kInstructionSet.pushed_by_call == 0
                                  ? "they are read on x86-64 only"
                                  : tables_->fault();
    if (!fault.empty()) {
      trouble_ = "Java's frames are not shown, because " + fault +
                 "; jcmd PID Compiler.perfmap gives them names";
      // While the library is still being mapped, other bytes stand where its tables will.
      if (tables_->version() == 0) tables_.reset();
      next_try_ = started + std::chrono::milliseconds(250);
      return false;
    }
    trouble_.clear();
    const Vm vm{*tables_, *memory_};
    interpreter_ = vm("AbstractInterpreter::_code");
    const Address start = vm(interpreter_, "StubQueue::_stub_buffer");
    if (start == 0) return false;
    bounds_.cache = {~Address{0}, 0};
    bounds_.interpreter = {start, start};
    code_heaps_ = list_code_heaps(vm);
    for (const auto& [heap, extent] : code_heaps_) {
      bounds_.cache = {std::min(bounds_.cache.start, extent.start),
                       std::max(bounds_.cache.end, extent.end)};
    }
    threads_ = std::make_unique<JavaThreads>(tables_, memory_);
    wait_stages_threads_ = std::make_shared<JavaThreads>(tables_, memory_);
    heap_ = vm("Universe::_collectedHeap");
    return heap_ != 0;
  }

  // Returns false if there was no time for all.
  bool read_news(JavaCode& code, std::vector<Address>& news) {
    const Time deadline = reading_deadline(options_);
    const ReadAhead ahead(*memory_);
    const Vm vm{*tables_, ahead};
    const auto method_at = [&](const Memory& seen, Address at) {
      return read_method(vm, seen, at, options_.lines);
    };
    const FunctionOf function_of = [&](Address at) {
      Wanted<JavaMethod> one{{at, nullptr}};
      recall(ahead, methods_, one);
      learn(ahead, methods_, one, Time::max(), method_at);
      return one[at] ? one[at]->function : nullptr;
    };
    const auto noted = [&](Address at, auto found) {
      if (found) news.push_back(at);
      return found;
    };
    return learn(ahead, methods_, code.methods, deadline,
                 [&](const Memory& seen, Address at) { return noted(at, method_at(seen, at)); }) &&
           learn(ahead, sites_, code.sites, deadline, [&](const Memory& seen, Address at) {
             return noted(at, read_site(vm, seen, code_heaps_, at, function_of));
           });
  }

  std::shared_ptr<const Memory> memory_;
  ExportAddresses exports_;
  RuntimeOptions options_;
  std::shared_ptr<const VmTables> tables_;
  Time next_try_;
  std::string trouble_;

  Address heap_ = 0;  // once the JVM has started
  Address interpreter_ = 0;
  JavaCode bounds_;
  CodeHeaps code_heaps_;
  std::unique_ptr<JavaThreads> threads_;
  std::shared_ptr<JavaThreads> wait_stages_threads_;
  TaskReader tasks_;

  ProvenCache<JavaSite> sites_;
  ProvenCache<JavaMethod> methods_;
  std::optional<Moment> still_;  // of the snapshot in hand
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  auto exports = std::any_cast<ExportAddresses>(setup.files.front().facts);
  for (Address& address : exports) address += setup.files.front().bias;
  return std::make_unique<Jvm>(setup.memory, exports, setup.options);
}

}  // namespace stacksnap::hotspot
