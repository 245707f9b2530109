#include "runtimes/go/reader.h"

#include <algorithm>
#include <thread>
#include <unordered_set>

#include "arch/machine.h"
#include "os/background.h"
#include "symbols/bytes.h"
#include "symbols/origin.h"

namespace stacksnap::go {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kNotUnderstood =
    "the runtime of a Go program is not understood, so its goroutines are not shown, and stacks "
    "end where it switches them; Go 1.19 to 1.27 are known to work";

// The other stack of a thread is copied inside its stop.
constexpr uint64_t kLargestOtherStack = 1 << 20;

struct Executable {
  std::shared_ptr<const Memory> memory;
  std::function<ByteSource()> open;
  uint64_t bias = 0;
  Range code;

  std::optional<ElfImage> image() const { return ElfImage::parse(open()); }
};

struct Survey {
  std::optional<GoLayout> layout;
  bool not_understood = false;  // rather than gone
};

// It reads megabytes, and may have to wait for the runtime to start.
Survey survey(const Executable& executable) {
  const Memory& memory = *executable.memory;
  const auto image = executable.image();
  if (!image) return {};
  const auto is_there = [&] {
    return memory.read<uint8_t>(image->header().e_entry + executable.bias);
  };
  std::optional<GoLayout> layout;
  for (Duration rest = 2ms; rest < 2s && is_there(); rest *= 2) {
    if (!layout) layout = read_layout(memory, *image, executable.bias);
    if (layout && find_variables(memory, *layout)) return {layout};
    // The loader has yet to relocate a PIE that was only just started.
    if (!layout && rest > 100ms) break;
    std::this_thread::sleep_for(rest);
  }
  return {.not_understood = is_there().has_value()};
}

class Program final : public RuntimeReader {
 public:
  // The first has the runtime, and any others are plugins.
  explicit Program(std::vector<Executable> files)
      : files_(std::move(files)),
        job_(run_in_background([copy = files_[0]] { return survey(copy); })) {}

  bool is_preparing() override { return layout_ == nullptr && !is_done(job_); }

  std::string trouble() const override {
    const bool failed = layout_ == nullptr && is_done(job_) && job_.get().not_understood;
    return failed ? std::string(kNotUnderstood) : "";
  }

  void read_still(Tid id, Snapshot& copy) override {
    if (copy.sight == Sight::Perf || is_preparing() || !job_.get().layout) return;
    layout_ = &*job_.get().layout;
    const GoFields& fields = layout_->fields;
    const std::string m = read_m(id);
    const auto address = value_at<Address>(m, fields.current_g);
    if (address == 0) return;
    const std::string g = memory_.bytes(address, fields.g_size);
    const auto word = [&](uint32_t offset) { return value_at<uint64_t>(g, offset); };
    GoStacks& stacks = copy.other_stacks.emplace<GoStacks>(GoStacks{
        address, {word(fields.stack), word(fields.stack + 8)}, word(fields.sp), word(fields.pc)});
    if (stacks.own.contains(stacks.sp) &&
        !stacks.own.contains(copy.registers.get(arch::kSp).value_or(0))) {
      add_stack({stacks.sp, stacks.own.end}, copy);
    }
    // Only a call back from C leaves frames on the thread's own stack that a goroutine returns to.
    if (value_at<uint32_t>(m, fields.calls_into_c) == 0 && word(fields.creator) != 0) return;
    const std::string system = memory_.bytes(value_at<Address>(m, fields.system_g), fields.g_size);
    stacks.system_sp = value_at<Address>(system, fields.sp);
    // Its bounds are only a guess for a thread that C has made.
    const Address top = std::max(value_at<Address>(system, fields.stack + 8), stacks.system_sp);
    if (!copy.word_at(stacks.system_sp)) add_stack({stacks.system_sp, top + (16 << 10)}, copy);
  }

  bool read_rest(Snapshot& /*copy*/, bool /*held*/) override { return !is_preparing(); }

  TaskReader task_reader() override {
    return [files = files_, job = job_, reader = goroutines_](const TaskOrder& order) -> TaskList {
      if (!is_done(job, 1s) || job.get().not_understood)
        return {.trouble = std::string(kNotUnderstood)};
      if (!job.get().layout) return {};
      if (!*reader) {
        std::vector<std::shared_ptr<const CodeTable>> tables;
        for (const Executable& file : files) {
          const auto image = file.image();
          tables.push_back(image ? GoTable::load(*image) : nullptr);
          if (!tables[0]) return {.trouble = image ? std::string(kNotUnderstood) : ""};
        }
        const auto frame_at = [tables, files](Address address) -> std::optional<TableFrame> {
          for (size_t i = 0; i < files.size(); ++i) {
            if (tables[i] && files[i].code.contains(address))
              return tables[i]->frame_at(address - files[i].bias);
          }
          return std::nullopt;
        };
        *reader = make_task_reader(files[0].memory, *job.get().layout, frame_at);
      }
      return (*reader)(order);
    };
  }

 private:
  void add_stack(Range range, Snapshot& copy) const {
    const size_t size = std::min(range.size(), kLargestOtherStack);
    std::vector<uint8_t>& bytes = copy.stacks.emplace_back(StackCopy{range.start}).bytes;
    bytes.resize(size);
    bytes.resize(memory_.read(range.start, bytes));
    copy.partial = copy.partial || size < range.size();
  }

  // Empty for a thread that Go does not know. An m that serves calls from C changes threads.
  std::string read_m(Tid id) {
    const GoFields& fields = layout_->fields;
    for (int attempt = 0; attempt < 2; ++attempt) {
      if (attempt > 0) list_threads();
      const auto known = threads_.find(id);
      std::string m = known != threads_.end() ? memory_.bytes(known->second, fields.m_size) : "";
      if (value_at<uint64_t>(m, fields.thread_id) == static_cast<uint64_t>(id)) return m;
    }
    return {};
  }

  void list_threads() {
    // About 2 ms. The next listing goes on from there.
    constexpr size_t kMostThreads = 1024;
    const Time started = Clock::now();
    if (started < next_listing_) return;
    if (threads_.size() > 64 * kMostThreads) threads_.clear();
    if (unlisted_.empty()) {
      for (const Address holder : layout_->m_holders) unlisted_.push_back(memory_.word(holder));
    }
    std::unordered_set<Address> seen{0};
    while (!unlisted_.empty() && seen.size() < kMostThreads) {
      Address& m = unlisted_.back();
      if (!seen.insert(m).second) {
        unlisted_.pop_back();
        continue;
      }
      const std::string bytes = memory_.bytes(m, layout_->fields.m_size);
      threads_[value_at<Tid>(bytes, layout_->fields.thread_id)] = m;
      m = value_at<Address>(bytes, layout_->fields.next_m);
    }
    // A short list may be read for every stranger.
    if (seen.size() > 32) next_listing_ = Clock::now() + 10 * (Clock::now() - started);
  }

  std::vector<Executable> files_;
  const Memory& memory_ = *files_[0].memory;
  std::shared_future<Survey> job_;
  const GoLayout* layout_ = nullptr;
  std::unordered_map<Tid, Address> threads_;
  std::vector<Address> unlisted_;
  Time next_listing_;
  // Made by the wait stage.
  std::shared_ptr<TaskReader> goroutines_ = std::make_shared<TaskReader>();
};

}  // namespace

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup) {
  std::vector<Executable> files;
  for (const RuntimeFile& file : setup.files) {
    const auto open = [space = setup.space, code = file.code.start] {
      return open_module(*space, *space->find(code));
    };
    files.push_back({setup.memory, open, file.bias, file.code});
  }
  return std::make_unique<Program>(std::move(files));
}

}  // namespace stacksnap::go
