#include "trace/program.h"

#include <algorithm>

#include "os/mapped_file.h"
#include "os/maps.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A new process is still loading its libraries, and may exec or exit at any moment.
constexpr Duration kYouth = 100ms;

// The frames of a deeper stack than this repeat, so the rest is not searched for code addresses.
constexpr size_t kSearchedBytes = 32 << 10;

bool is_file_code(const Mapping& mapping) { return mapping.executable && mapping.inode != 0; }

std::string_view file_name(const Mapping& mapping) {
  return std::string_view(mapping.path).substr(mapping.path.rfind('/') + 1);
}

// The executable, the loader and the C library are never unloaded.
bool is_permanent(const Mapping& mapping, Address entry) {
  return mapping.range.contains(entry) || file_name(mapping).starts_with("libc.so.") ||
         file_name(mapping).starts_with("ld-linux");
}

bool is_leak_checker(const Mapping& mapping) {
  const std::string_view name = file_name(mapping);
  return name.starts_with("libasan.") || name.starts_with("liblsan.") ||
         name.starts_with("libclang_rt.asan");
}

// Whether `space` has the same bytes of the same file where `mapping` starts.
bool agrees(const AddressSpace& space, const Mapping& mapping) {
  const Mapping* other = space.find(mapping.range.start);
  return other != nullptr && other->inode == mapping.inode &&
         other->range.start - other->offset == mapping.range.start - mapping.offset;
}

}  // namespace

Program::Program(Pid pid, Tid tid)
    : pid_(pid), memory_(std::make_shared<ProcessMemory>(tid)), query_(tid) {
  if (const auto stat = read_stat(pid, tid)) main_stack_top_ = stat->stack_top;
  const std::string auxv = read_file(proc_path(tid, "auxv")).value_or("");
  entry_ = entry_point(auxv);
  is_32_bit_ = stacksnap::is_32_bit(auxv);
  if (!is_32_bit_) build_ = read_build(*memory_, auxv);
}

// VmLib moves whenever code from a file is mapped or unmapped.
std::optional<uint64_t> Program::code_size(Tid tid) {
  // The file may be open on a thread that has ended since.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const auto status = status_.read(pid_, tid);
    if (const auto size = status ? status_number(*status, "VmLib") : std::nullopt) return size;
    status_.close();
  }
  return std::nullopt;
}

bool Program::reread(Tid tid) {
  const Time started = Clock::now();
  const auto size = code_size(tid);
  const std::vector<Mapping> mappings = parse_maps(read_file(proc_path(tid, "maps")).value_or(""));
  if (mappings.empty()) return false;
  auto space = make_address_space(pid_, tid, mappings, memory_);
  // After an exec, those were the maps of another program.
  if (!memory_->current()) return false;

  const auto gone = [&](const Code& code) { return !agrees(*space, *code.mapping); };
  unloads_code_ = unloads_code_ || std::ranges::any_of(code_, gone);
  build_.checks_for_leaks |= std::ranges::any_of(mappings, is_leak_checker);
  space_ = std::move(space);
  code_size_ = size;
  code_.clear();
  for (const Mapping& mapping : space_->mappings) {
    if (is_file_code(mapping))
      code_.push_back({mapping.range, &mapping, is_permanent(mapping, entry_)});
  }
  regions_.clear();
  for (const Mapping& mapping : mappings) {
    if (mapping.writable && !query_.available()) regions_.push_back(mapping.range);
  }
  read_at_ = Clock::now();
  read_cost_ = read_at_ - started;
  return true;
}

// For what is only suspected: such reading gets a twentieth of our time at most.
bool Program::may_reread() const { return Clock::now() - read_at_ > 20 * read_cost_; }

std::optional<Range> Program::region_at(Tid tid, Address address) {
  if (query_.available()) {
    const auto mapping = query_.at(address);
    return mapping && mapping->writable ? std::optional(mapping->range) : std::nullopt;
  }
  const auto listed = [&]() -> std::optional<Range> {
    const auto region = std::ranges::upper_bound(regions_, address, {}, &Range::end);
    if (region == regions_.end() || !region->contains(address)) return std::nullopt;
    return *region;
  };
  if (!listed() && may_reread()) reread(tid);
  return listed();
}

bool Program::restless() const { return !space_ || unloads_code_ || Clock::now() - born_ < kYouth; }

bool Program::replaced(Tid tid, size_t index, uint64_t round) {
  Code& code = code_[index];
  if (code.permanent) return false;
  if (std::exchange(code.checked_round, round) == round && !unloads_code_) return false;
  // A file that was written over and loaded again keeps its inode.
  const Mapping& mapping = *code.mapping;
  return (mapping.file && mapping.file->rewritten()) || !query_.still_maps(tid, mapping);
}

bool Program::stale(Tid tid, const Snapshot& copy, Occasion occasion) {
  const uint64_t round = occasion.round;
  if (!space_) return true;
  const bool first_look = !occasion.familiar && std::exchange(checked_round_, round) != round;
  if ((first_look || restless()) && code_size(tid) != code_size_) return true;
  if (space_->find(copy.registers.pc) == nullptr && may_reread()) return true;
  // Without the query, a new file under an old path shows only in the maps themselves.
  if (!query_.available() && Clock::now() - read_at_ > std::max(Duration(1s), 1000 * read_cost_)) {
    return true;
  }
  if (code_.empty()) return false;

  // A plug-in may have been swapped for one of the same size. So check each file that the stack
  // may point into, and one more in turn, in case the new one lies elsewhere.
  if (first_look && replaced(tid, round % code_.size(), round)) return true;
  std::vector<bool> seen(code_.size());
  Range gap;  // between files: most other pointers are into the same heap as the last
  const auto points_at_replaced = [&](Address address) {
    if (address < code_.front().range.start || address >= code_.back().range.end) return false;
    if (gap.contains(address)) return false;
    const auto code =
        std::ranges::upper_bound(code_, address, {}, [](const Code& c) { return c.range.end; });
    const size_t index = code - code_.begin();
    if (address < code->range.start) gap = {code[-1].range.end, code->range.start};
    if (gap.contains(address) || seen[index]) return false;
    seen[index] = true;
    return replaced(tid, index, round);
  };
  if (points_at_replaced(copy.registers.pc)) return true;
  for (const StackCopy& stack : copy.stacks) {
    const size_t size = std::min(stack.bytes.size(), kSearchedBytes);
    for (size_t at = 0; at + sizeof(Address) <= size; at += sizeof(Address)) {
      Address word = 0;
      std::memcpy(&word, stack.bytes.data() + at, sizeof word);
      if (points_at_replaced(word)) return true;
    }
  }
  return false;
}

std::shared_ptr<const AddressSpace> Program::space_for(Tid tid, const Snapshot& copy,
                                                       Occasion occasion) {
  const auto before = space_;
  if (!stale(tid, copy, occasion) || !reread(tid) || occasion.held || !unloads_code_ || !before)
    return space_;

  // The thread has run on, so where one file has taken another's place, either may have been
  // there for the copy. It gets neither name. From now on the program is restless.
  std::vector<Mapping> certain;
  for (const Mapping& mapping : space_->mappings) {
    const Mapping* earlier = before->find(mapping.range.start);
    if (earlier == nullptr || agrees(*before, mapping)) certain.push_back(mapping);
  }
  return make_address_space(pid_, tid, certain, memory_);
}

}  // namespace stacksnap
