#include "os/perf_events.h"

#include <fmt/core.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>

#include "arch/machine.h"
#include "core/error.h"
#include "core/text.h"
#include "os/inspect.h"

namespace stacksnap {
namespace {

using Kind = PerfRecord::Kind;

// As much as the kernel lets anyone lock for each CPU, unless that has been changed.
constexpr uint64_t kRingBytes = 512 << 10;
// For the births and exits of over 500 processes.
constexpr uint64_t kSmallRingBytes = 64 << 10;
// A record's size has 16 bits, and the kernel shortens the stack's copy to fit.
constexpr uint64_t kLargestRecord = 0xfff8;

size_t page_size() { return sysconf(_SC_PAGESIZE); }

[[noreturn]] void refuse(int error) {
  const std::string paranoid = read_file("/proc/sys/kernel/perf_event_paranoid").value_or("");
  if (error == EACCES) {
    // Debian's level 3 and Ubuntu's 4 ask for more than the kernel itself does.
    const bool is_strict = parse_number<int>(trim(paranoid)) > 2;
    throw Error(fmt::format(
        "--perf may not watch the CPUs, since kernel.perf_event_paranoid is {}; that takes root or "
        "{} on the host, outside any user namespace, or else leave out --perf",
        trim(paranoid), is_strict ? "CAP_SYS_ADMIN" : "CAP_PERFMON"));
  }
  if (error == EPERM || (error == ENOSYS && !paranoid.empty())) {
    throw Error(
        "--perf is forbidden here, as by a container's seccomp filter or a kernel in lockdown; run "
        "stacksnap as root on the host, give the container CAP_PERFMON, or leave out --perf");
  }
  throw Error(fmt::format("--perf cannot have a clock event on each CPU: {}; leave it out",
                          paranoid.empty() ? "this kernel has no perf events" : errno_text(error)));
}

// In a time namespace our clock is ahead of the kernel's by this, and the records' is not.
Duration own_clock_offset() {
  const std::string text = read_file("/proc/self/timens_offsets").value_or("");
  std::string_view rest = text;
  take_word(rest);  // "monotonic"
  const std::chrono::seconds whole(parse_number<int64_t>(take_word(rest)).value_or(0));
  return whole + Duration(parse_number<int64_t>(take_word(rest)).value_or(0));
}

perf_event_attr birth_event() {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_DUMMY;
  event.sample_type = PERF_SAMPLE_TIME;
  event.task = event.sample_id_all = event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  return event;
}

Fd open_event(perf_event_attr event, long cpu, Tid tid = -1) {
  return Fd(
      static_cast<int>(syscall(SYS_perf_event_open, &event, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

bool child_survives_asking() {
  const Pid child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    open_event(birth_event(), 0);
    _exit(0);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
}

perf_event_attr clock_event(bool kernel_frames) {
  perf_event_attr event = birth_event();
  event.config = PERF_COUNT_SW_CPU_CLOCK;
  event.sample_period = Duration(std::chrono::hours(1)).count();
  event.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                      PERF_SAMPLE_STACK_USER | (kernel_frames ? PERF_SAMPLE_CALLCHAIN : 0);
  for (const arch::PerfRegister& each : arch::perf_registers())
    event.sample_regs_user |= uint64_t{1} << each.bit;
  event.sample_stack_user = kLargestRecord;
  event.exclude_idle = event.exclude_callchain_user = 1;
  event.comm = event.comm_exec = event.mmap = event.mmap2 = 1;
  return event;
}

std::optional<Kind> kind_of(const perf_event_header& header) {
  switch (header.type) {
    case PERF_RECORD_SAMPLE:
      return Kind::Sample;
    case PERF_RECORD_FORK:
      return Kind::Birth;
    case PERF_RECORD_EXIT:
      return Kind::Exit;
    case PERF_RECORD_COMM:
      return (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? Kind::Exec : Kind::Name;
    case PERF_RECORD_MMAP2:
      return Kind::Map;
    case PERF_RECORD_LOST:
      return Kind::Lost;
    default:
      return std::nullopt;
  }
}

}  // namespace

// Reads on round the ring's end.
class PerfEvents::Cursor {
 public:
  Cursor(const Ring& ring, uint64_t start) : at(start), size_(ring.size) {
    const auto* page = static_cast<const perf_event_mmap_page*>(ring.memory.get());
    data_ = static_cast<const char*>(ring.memory.get()) + page->data_offset;
  }

  void copy(void* into, size_t size) {
    const size_t first = std::min(size, size_ - at % size_);
    std::memcpy(into, data_ + at % size_, first);
    std::memcpy(static_cast<char*>(into) + first, data_, size - first);
    at += size;
  }
  template <typename Value = uint64_t>
  Value next() {
    Value value{};
    copy(&value, sizeof value);
    return value;
  }
  std::string text() {
    std::string text;
    while (const char letter = text.size() < PATH_MAX ? next<char>() : '\0') text += letter;
    return text;
  }

  uint64_t at;

 private:
  uint64_t size_;
  const char* data_;
};

bool PerfEvents::may_ask() {
  static const bool may = !has_seccomp_filter(gettid()) || child_survives_asking();
  return may;
}

bool PerfEvents::add_ring(Fd event, size_t size) {
  const size_t whole = page_size() + size;
  void* memory = mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (memory == MAP_FAILED) return false;
  rings_.push_back({std::move(event), {memory, [whole](void* at) { munmap(at, whole); }}, size});
  return true;
}

PerfEvents::PerfEvents() : clock_offset_(own_clock_offset()) {}

std::shared_ptr<PerfEvents> PerfEvents::of_thread(Tid tid, Duration period) {
  std::shared_ptr<PerfEvents> events(new PerfEvents);
  perf_event_attr event = clock_event(false);
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  event.sample_period = period.count();
  event.task = event.comm = event.comm_exec = event.mmap = event.mmap2 = 0;
  Fd fd = open_event(event, -1, tid);
  if (!fd) {
    event.exclude_kernel = 1;
    events->sees_kernel_ = false;
    fd = open_event(event, -1, tid);
  }
  return fd && events->add_ring(std::move(fd), kRingBytes / 4) ? events : nullptr;
}

PerfEvents::PerfEvents(Wanted wanted) : wanted_(wanted), clock_offset_(own_clock_offset()) {
  if (!may_ask()) refuse(EPERM);
  const bool samples = wanted != Wanted::Births;
  const perf_event_attr event =
      samples ? clock_event(wanted == Wanted::KernelFrames) : birth_event();
  const size_t size = samples ? kRingBytes : kSmallRingBytes;
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    Fd fd = open_event(event, cpu);
    if (!fd && errno == ENODEV) continue;  // it is offline
    if (!fd) refuse(errno);
    if (!fd.keep(Fd::Need::Handle))
      throw Error("--perf needs a descriptor for each CPU; raise ulimit -n");
    if (!add_ring(std::move(fd), size)) {
      throw Error(fmt::format("--perf cannot lock {} KB for each CPU: {}; raise ulimit -l",
                              size >> 10, errno_text(errno)));
    }
  }
  if (rings_.empty()) refuse(ENODEV);
}

void PerfEvents::set_period(Duration period) {
  const uint64_t nanoseconds = period.count();
  for (const Ring& ring : rings_) ioctl(ring.event.get(), PERF_EVENT_IOC_PERIOD, &nanoseconds);
}

const std::vector<PerfRecord>& PerfEvents::take(Time until) {
  records_.clear();
  was_full_ = throttled_ = false;
  const uint64_t largest = wanted_ == Wanted::Births ? 256 : kLargestRecord;
  for (Ring& ring : rings_) {
    auto& page = *static_cast<perf_event_mmap_page*>(ring.memory.get());
    const uint64_t head = std::atomic_ref(page.data_head).load(std::memory_order_acquire);
    was_full_ = was_full_ || head - ring.taken + largest >= ring.size;
    while (ring.taken < head) {
      Cursor cursor(ring, ring.taken);
      const auto header = cursor.next<perf_event_header>();
      const auto kind = kind_of(header);
      // A sample has its time after its ids, and any other record at its end.
      Cursor stamp(ring, kind == Kind::Sample ? cursor.at + 8 : ring.taken + header.size - 8);
      const Time time(Duration(stamp.next<int64_t>()) + clock_offset_);
      if (time > until) break;
      ring.taken += header.size;
      throttled_ = throttled_ || header.type == PERF_RECORD_THROTTLE;
      if (!kind) continue;
      const auto pid = cursor.next<Pid>();
      // These two have each id followed by its parent's.
      if (kind == Kind::Birth || kind == Kind::Exit) cursor.next<Pid>();
      const auto tid = cursor.next<Tid>();
      records_.push_back(
          {*kind, pid, tid, time, static_cast<uint32_t>(&ring - rings_.data()), cursor.at});
    }
  }
  std::ranges::stable_sort(records_, {}, &PerfRecord::time);
  return records_;
}

void PerfEvents::release() {
  for (const Ring& ring : rings_) {
    auto& page = *static_cast<perf_event_mmap_page*>(ring.memory.get());
    std::atomic_ref(page.data_tail).store(ring.taken, std::memory_order_release);
  }
}

PerfEvents::Cursor PerfEvents::read(const PerfRecord& record) const {
  return {rings_[record.ring], record.at};
}

Snapshot PerfEvents::sample(const PerfRecord& record) const {
  Snapshot snapshot{.sight = Sight::InKernel};
  Cursor cursor = read(record);
  cursor.next();  // the time
  for (uint64_t left = wanted_ == Wanted::KernelFrames ? cursor.next() : 0; left > 0; --left) {
    const Address address = cursor.next();
    if (address < PERF_CONTEXT_MAX) snapshot.kernel_addresses.push_back(address);
  }
  const uint64_t abi = cursor.next();
  if (abi == PERF_SAMPLE_REGS_ABI_32) snapshot.sight = Sight::Unreadable;
  if (abi != PERF_SAMPLE_REGS_ABI_64) return snapshot;
  for (const arch::PerfRegister& each : arch::perf_registers()) {
    const uint64_t value = cursor.next();
    if (each.number == arch::kPerfPc) snapshot.registers.pc = value;
    snapshot.registers.set(each.number, value);
  }

  const uint64_t room = cursor.next();
  const uint64_t size = room == 0 ? 0 : Cursor(rings_[record.ring], cursor.at + room).next();
  // In an exit or an exec, its memory has gone.
  if (size == 0) return snapshot;
  StackCopy& stack = snapshot.stacks.emplace_back();
  stack.start = snapshot.registers.get(arch::kSp).value_or(0);
  stack.bytes.resize(std::min(size, kLargestRecord));
  cursor.copy(stack.bytes.data(), stack.bytes.size());
  snapshot.sight = Sight::Perf;
  // The copy also ends at a page that is not there, such as the middle of a large, unused array.
  snapshot.partial = true;
  return snapshot;
}

std::pair<Pid, Tid> PerfEvents::parent(const PerfRecord& birth) const {
  return {Cursor(rings_[birth.ring], birth.at - 8).next<Pid>(), read(birth).next<Tid>()};
}

std::string PerfEvents::name(const PerfRecord& name_or_exec) const {
  return read(name_or_exec).text();
}

Mapping PerfEvents::mapping(const PerfRecord& map) const {
  struct Fields {
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
  };
  Cursor cursor = read(map);
  const auto fields = cursor.next<Fields>();
  const std::string path = cursor.text();
  return {.range = {fields.start, fields.start + fields.size},
          .offset = fields.inode == 0 ? 0 : fields.offset,
          .device = makedev(fields.major, fields.minor),
          .inode = fields.inode,
          .executable = true,
          .path = path == "//anon" ? "" : path};
}

// The event's id stands where other records have their ids.
uint64_t PerfEvents::lost(const PerfRecord& lost) const { return read(lost).next(); }

}  // namespace stacksnap
