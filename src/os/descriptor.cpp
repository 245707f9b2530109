#include "os/descriptor.h"

#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core/text.h"
#include "os/mounts.h"
#include "os/procfs.h"
#include "os/target_file.h"

namespace stacksnap {
namespace {

std::optional<struct statx> descriptor_status(Tid tid, int number) {
  return cached_status(AT_FDCWD, descriptor_path(tid, number));
}

}  // namespace

std::string descriptor_name(Tid tid, int number) {
  const std::string link = read_link(descriptor_path(tid, number)).value_or("");
  return std::string(file_name(link));
}

std::string socket_protocol_name(Tid tid, int number) {
  // For a file, the question would go to its server.
  const auto status = descriptor_status(tid, number);
  if (!status || !S_ISSOCK(status->stx_mode)) return {};
  char name[64] = "";
  getxattr(descriptor_path(tid, number).c_str(), "system.sockprotoname", name, sizeof name - 1);
  return name;
}

Medium medium_of(Tid tid, int number) {
  const auto file = descriptor_status(tid, number);
  const unsigned mode = file ? file->stx_mode : 0;
  if (S_ISFIFO(mode)) return Medium::Pipe;
  if (S_ISSOCK(mode)) return Medium::Socket;
  if (!file) return Medium::File;
  if (!S_ISCHR(mode)) {
    const uint64_t device = makedev(file->stx_dev_major, file->stx_dev_minor);
    const auto mount = remote_mount(tid, device, Unlisted::Local, Pace::Quick);
    return mount && mount->name.find(" (fuse") != std::string::npos ? Medium::Fuse : Medium::File;
  }
  // Consoles and serial lines, pseudo-terminals, and lines over USB or to a hypervisor.
  const unsigned driver = file->stx_rdev_major;
  const bool terminal = (driver >= 2 && driver <= 5) || (driver >= 128 && driver <= 143) ||
                        driver == 166 || driver == 188 || driver == 204 || driver == 229;
  return terminal ? Medium::Terminal : Medium::Device;
}

bool is_blocking(Tid tid, int number) {
  const std::string info = read_file(descriptor_info_path(tid, number), kQuickRead).value_or("");
  return (status_number(info, "flags", 8).value_or(O_NONBLOCK) & O_NONBLOCK) == 0;
}

std::optional<bool> is_stream_socket(Tid tid, int number) {
  // Before Linux 5.15, every kind is just "UNIX".
  static const bool tells_unix_apart =
      socket_protocol_name(getpid(), Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)).get()) !=
      "UNIX";
  const std::string name = socket_protocol_name(tid, number);
  if (name == "UNIX" && !tells_unix_apart) return std::nullopt;
  // It has one name for all kinds too, but next to nobody uses another.
  if (name == "AF_VSOCK") return true;
  return name == "UNIX-STREAM" || name.starts_with("TCP") || name.starts_with("MPTCP");
}

std::optional<Completions> ring_completions(Tid tid, int number) {
  const std::string info = read_file(descriptor_info_path(tid, number), kQuickRead).value_or("");
  const auto head = status_number(info, "CqHead");
  const auto tail = status_number(info, "CqTail");
  if (!head || !tail) return std::nullopt;
  return Completions{static_cast<uint32_t>(*tail - *head), info.find("res:-62,") != info.npos};
}

bool is_endless_device(Tid tid, int number) {
  const auto file = descriptor_status(tid, number);
  if (!file || !S_ISCHR(file->stx_mode) || file->stx_rdev_major != 1) return false;
  return file->stx_rdev_minor == 5 || (file->stx_rdev_minor >= 7 && file->stx_rdev_minor <= 9);
}

std::optional<bool> has_socket_timeout(Pid pid, int number) {
  const auto classes_of = [](Pid of) {
    const std::string memberships = read_file(proc_path(of, "cgroup")).value_or("");
    std::string classes;
    for (std::string_view rest = memberships; !rest.empty();) {
      const std::string_view line = take_until(rest, '\n');
      if (matches_any(line, "*net_cls*:* *net_prio*:*")) classes += line;
    }
    return classes;
  };
  if (classes_of(pid) != classes_of(getpid())) return std::nullopt;
  // Newer than some headers, and the same on every architecture.
  constexpr long kPidfdOpen = 434, kPidfdGetfd = 438;
  const Fd process(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
  const Fd copy(static_cast<int>(syscall(kPidfdGetfd, process.get(), number, 0)));
  bool timed = false;
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    timeval time{};
    socklen_t size = sizeof time;
    if (getsockopt(copy.get(), SOL_SOCKET, option, &time, &size) != 0) return std::nullopt;
    timed = timed || time.tv_sec != 0 || time.tv_usec != 0;
  }
  return timed;
}

}  // namespace stacksnap
