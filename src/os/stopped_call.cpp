#include "os/stopped_call.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>

#include "os/descriptor.h"
#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

constexpr size_t kMostOpenDescriptors = 128;

bool set_call_number(Tid tid, int number) {
  iovec buffer{&number, sizeof number};
  return ::ptrace(PTRACE_SETREGSET, tid, long{NT_ARM_SYSTEM_CALL}, &buffer) == 0;
}

// None if there are more than can be looked through in a stop.
std::vector<int> few_descriptors(Tid tid) {
  std::vector<int> open;
  visit_ids(proc_path(tid, "fd"), [&](int fd) {
    open.push_back(fd);
    return open.size() <= kMostOpenDescriptors;
  });
  return open.size() <= kMostOpenDescriptors ? open : std::vector<int>();
}

}  // namespace

std::optional<arch::FinishedCall> call_at_stop(Tid tid, const arch::RawRegisters& raw) {
  arch::CodeAtPc code;
  if constexpr (arch::kStopHidesCall) {
    const Address from = arch::registers_at_stop(raw).pc - sizeof code.before;
    const auto word = static_cast<uint64_t>(::ptrace(PTRACE_PEEKTEXT, tid, from, nullptr));
    code = {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
  }
  return arch::call_at_stop(raw, code);
}

// The kernel still has it, and /proc shows it for a thread that has a call number. If we are killed
// while the number is set, nothing follows: the kernel clears it at the next entry, and before that
// acts on it only if the result is one of its own restart codes.
std::optional<uint64_t> hidden_first_argument(Tid tid, const arch::FinishedCall& finished) {
  if (!set_call_number(tid, static_cast<int>(finished.call.number))) return std::nullopt;
  const auto position = read_syscall(tid, tid);
  set_call_number(tid, -1);
  if (!position || !position->call) return std::nullopt;
  // From Linux 7.3, and in stable kernels too, setting the number replaces the argument by the
  // result.
  const uint64_t first = position->call->args[0];
  return first != static_cast<uint64_t>(finished.result) ? std::optional(first) : std::nullopt;
}

std::optional<uint64_t> only_epoll_descriptor(Tid tid) {
  std::vector<int> open = few_descriptors(tid);
  std::erase_if(open, [&](int fd) {
    return read_link(descriptor_path(tid, fd)) != "anon_inode:[eventpoll]";
  });
  return open.size() == 1 ? std::optional<uint64_t>(open[0]) : std::nullopt;
}

bool may_read_endless_device(Tid tid) {
  return std::ranges::any_of(few_descriptors(tid),
                             [&](int fd) { return is_endless_device(tid, fd); });
}

}  // namespace stacksnap
