#include "waits/calls.h"

#include <poll.h>

#include <algorithm>
#include <climits>
#include <set>

#include "arch/call_names.h"
#include "core/text.h"
#include "os/procfs.h"
#include "waits/kernel_frames.h"

namespace stacksnap {
namespace {

using Names = std::set<std::string_view>;

// Lists longer than these belong to event loops, which wait for nothing in particular.
constexpr uint64_t kLongestPoll = 64;
constexpr int kLongestSelect = 1 << 16;
constexpr uint64_t kLargestEpollTable = 256;

// Only four calls are resumed through restart_syscall, and their arguments stay as they were.
std::string_view restarted_call(const Sleeper& sleeper, const Call& call,
                                const arch::SystemCallSite& site) {
  const std::string_view loaded = arch::call_name(site.number.value_or(-1));
  if (loaded == "futex" || loaded == "poll" || loaded.ends_with("nanosleep")) return loaded;

  const std::string function = read_wchan(sleeper.pid, sleeper.tid);
  const auto mentions = [&](const char* word) { return function.find(word) != std::string::npos; };
  if (mentions("futex")) return "futex";
  if (mentions("poll")) return "poll";
  // The first argument is a clock, which is small or negative, or else a pointer.
  const bool clock_first = static_cast<int64_t>(call.args[0]) < 16 || call.args[0] >> 31 == 1;
  if (mentions("nanosleep")) return clock_first ? "clock_nanosleep" : "nanosleep";
  return "restart_syscall";
}

std::vector<int> polled(const SleepingCall& call) {
  const uint32_t count = call.call.args[1];
  if (count > kLongestPoll) return {};
  std::vector<pollfd> entries(count);
  const std::span bytes(reinterpret_cast<uint8_t*>(entries.data()), count * sizeof(pollfd));
  if (call.memory->read(call.call.args[0], bytes) != bytes.size()) return {};
  std::vector<int> numbers;
  for (const pollfd& entry : entries) {
    if (entry.fd >= 0) numbers.push_back(entry.fd);
  }
  return numbers;
}

std::vector<int> selected(const SleepingCall& call) {
  const int count = call.int_arg(0);
  if (count <= 0 || count > kLongestSelect) return {};
  std::vector<int> numbers;
  std::vector<uint8_t> bits((count + 7) / 8);
  for (const Address set : std::span(call.call.args).subspan(1, 3)) {
    if (set == 0 || call.memory->read(set, bits) != bits.size()) continue;
    for (int number = 0; number < count; ++number) {
      if ((bits[number / 8] >> number % 8 & 1) != 0) numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace

SleepingCall identify_call(const Sleeper& sleeper) {
  const Call call = sleeper.call.value_or(Call{});
  const auto code =
      sleeper.memory->read<arch::CodeBeforePc>(sleeper.pc - sizeof(arch::CodeBeforePc));
  const auto site = code ? arch::system_call_site(*code) : arch::SystemCallSite{};

  std::string name(site.foreign ? "" : arch::call_name(call.number));
  if (name == "restart_syscall") name = restarted_call(sleeper, call, site);
  if (name.empty()) name = "syscall_" + std::to_string(call.number);
  return {sleeper.pid, sleeper.tid, name, call, site, sleeper.pc, sleeper.memory};
}

// It may have been restarted since, which changes its number alone.
bool still_in(const SleepingCall& call) {
  const auto now = read_syscall(call.pid, call.tid);
  return now && now->call && now->call->args == call.call.args;
}

std::vector<int> awaited_descriptors(const SleepingCall& call) {
  static const Names kDescriptorFirst = {
      "read",           "readv",    "pread64",    "preadv",    "preadv2",
      "write",          "writev",   "pwrite64",   "pwritev",   "pwritev2",
      "recvfrom",       "recvmsg",  "recvmmsg",   "sendto",    "sendmsg",
      "sendmmsg",       "accept",   "accept4",    "connect",   "flock",
      "fcntl",          "ioctl",    "fsync",      "fdatasync", "sync_file_range",
      "syncfs",         "fstat",    "fstatfs",    "ftruncate", "fallocate",
      "readahead",      "getdents", "getdents64", "vmsplice",  "mq_timedsend",
      "mq_timedreceive"};
  const std::string& name = call.name;
  if (kDescriptorFirst.contains(name)) return {call.int_arg(0)};
  if (name == "sendfile" || name == "tee") return {call.int_arg(0), call.int_arg(1)};
  if (name == "splice" || name == "copy_file_range") return {call.int_arg(0), call.int_arg(2)};

  std::vector<int> numbers;
  if (name == "poll" || name == "ppoll") numbers = polled(call);
  if (name == "select" || name == "pselect6") numbers = selected(call);
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

bool has_timeout(const SleepingCall& call) {
  const std::string& name = call.name;
  if (name == "poll") return call.int_arg(2) >= 0;
  if (name == "ppoll") return call.call.args[2] != 0;
  if (name == "epoll_wait" || name == "epoll_pwait") return call.int_arg(3) >= 0;
  if (name == "epoll_pwait2") return call.call.args[3] != 0;
  return (name == "select" || name == "pselect6" || name == "recvmmsg") && call.call.args[4] != 0;
}

std::vector<int> watched_descriptors(const SleepingCall& call) {
  if (!call.name.starts_with("epoll_") || call.name.find("wait") == std::string::npos) return {};
  // The kernel holds up the target's event loop while it writes the list, so it must be short.
  const std::string status = read_status(call.tid);
  if (status_number(status, "FDSize").value_or(UINT64_MAX) > kLargestEpollTable) return {};

  const std::string info = read_file(descriptor_info_path(call.tid, call.int_arg(0))).value_or("");
  std::vector<int> numbers;
  for (std::string_view rest = info; !rest.empty();) {
    const auto number = status_number(take_until(rest, '\n'), "tfd");
    if (number) numbers.push_back(static_cast<int>(*number));
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::optional<std::string> awaited_path(const SleepingCall& call) {
  static const Names kPathFirst = {"open",   "creat",    "stat",   "lstat",   "statfs",
                                   "access", "execve",   "unlink", "mkdir",   "rmdir",
                                   "rename", "readlink", "chdir",  "truncate"};
  static const Names kPathSecond = {"openat",    "openat2",    "newfstatat", "statx",
                                    "faccessat", "faccessat2", "unlinkat",   "mkdirat",
                                    "renameat",  "renameat2",  "readlinkat"};
  const bool first = kPathFirst.contains(call.name);
  if (!first && !kPathSecond.contains(call.name)) return std::nullopt;
  std::array<uint8_t, PATH_MAX> bytes{};
  const Address path = call.call.args[first ? 0 : 1];
  // The next page is touched only if the path runs on into it.
  size_t got = call.memory->read(path, std::span(bytes).first(PATH_MAX - path % PATH_MAX));
  if (std::count(bytes.begin(), bytes.begin() + got, 0) == 0) got = call.memory->read(path, bytes);
  return std::string(bytes.begin(), std::find(bytes.begin(), bytes.begin() + got, 0));
}

}  // namespace stacksnap
