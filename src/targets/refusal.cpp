#include "targets/refusal.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/text.h"
#include "os/fd.h"
#include "os/front.h"
#include "os/inspect.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// Whether the real, effective and saved ids on a line of `status` are all `id`.
bool has_only(std::string_view ids, unsigned id) {
  for (int i = 0; i < 3; ++i) {
    if (parse_number<unsigned>(take_word(ids)) != id) return false;
  }
  return true;
}

}  // namespace

std::string describe_process(Pid pid) {
  const auto stat = read_stat(pid, pid);
  return stat ? fmt::format("{} ({})", pid, stat->name) : std::to_string(pid);
}

void require_own_proc() {
  if (access("/proc/1", F_OK) != 0 && access("/proc/self", F_OK) != 0) {
    throw Error("/proc is not mounted here; mount it with: mount -t proc proc /proc");
  }
  // NSpid has one id for each namespace from that of /proc down to ours.
  const std::string ours = read_file("/proc/self/status").value_or("");
  std::string_view ids = status_field(ours, "NSpid");
  take_word(ids);
  if (status_number(ours, "Pid") != static_cast<uint64_t>(getpid()) || !trim(ids).empty()) {
    throw Error(
        "/proc belongs to another PID namespace than stacksnap, so its ids name other processes; "
        "use nsenter with both -m and -p, or unshare --mount-proc, or run stacksnap on the host");
  }
}

bool is_stacksnap(Tid tracer) {
  const Pid pid = tracer != 0 ? process_of(tracer) : 0;
  return pid != 0 && pid != getpid() && read_stat(pid, pid).value_or(Stat()).name == kSamplerName;
}

std::string explain_refusal(Pid pid, Tid tid, int error) {
  const auto because = [&](std::string_view cause) {
    return fmt::format("cannot attach to process {}: {}", describe_process(pid), cause);
  };
  if (error == ESRCH || error == ENOENT) return because("it has just exited");

  const std::string status = read_status(tid);
  const std::string ours = read_status(getpid());
  const uint64_t our_rights = status_number(ours, "CapEff", 16).value_or(0);
  const bool privileged = (our_rights >> CAP_SYS_PTRACE & 1) != 0;
  const bool same_user = has_only(status_field(status, "Uid"), getuid()) &&
                         has_only(status_field(status, "Gid"), getgid());
  const auto scope =
      parse_number<int>(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));

  if (const Tid tracer = tracer_of(tid); tracer != 0 && (privileged || same_user)) {
    return because(
        fmt::format("it is already traced by {}; end that tracer, or use --no-stop or --perf",
                    describe_process(process_of(tracer))));
  }
  if (scope == 3) {
    return because("Yama's kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot");
  }
  // Only their owner may open the files in /proc that we read, whatever ptrace would allow.
  struct stat owner {};
  const bool foreign =
      stat(proc_path(tid, "mem").c_str(), &owner) == 0 && owner.st_uid != geteuid();
  const bool shut_out =
      foreign && (our_rights & (1U << CAP_DAC_READ_SEARCH | 1U << CAP_DAC_OVERRIDE)) == 0;
  if (privileged && shut_out) {
    return because(fmt::format(
        "its files in /proc belong to uid {}, so CAP_SYS_PTRACE needs CAP_DAC_READ_SEARCH beside "
        "it; add that (docker run --cap-add DAC_READ_SEARCH), or run stacksnap as that user",
        owner.st_uid));
  }
  if (!privileged && geteuid() == 0) {
    return because(
        shut_out
            ? "we are root without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, as in a container; add "
              "them "
              "(docker run --cap-add SYS_PTRACE --cap-add DAC_READ_SEARCH), or run stacksnap on "
              "the host"
            : "we are root without CAP_SYS_PTRACE, as in a container; add it (docker run --cap-add "
              "SYS_PTRACE), or run stacksnap on the host");
  }
  if (!privileged && !same_user) {
    return because(fmt::format(
        "it belongs to another user or group (uid {}, gid {}); run stacksnap as that user, or "
        "with sudo",
        status_number(status, "Uid").value_or(0), status_number(status, "Gid").value_or(0)));
  }
  // The kernel gives the files of such a process to root.
  if (!privileged && foreign) {
    return because(
        "it is not dumpable (it changed its user, or called prctl to say so); run stacksnap with "
        "sudo");
  }
  if (!privileged && (status_number(status, "CapPrm", 16).value_or(0) & ~our_rights) != 0) {
    return because("it has capabilities that we lack; run stacksnap with sudo");
  }
  if (!privileged && scope > 0) {
    return because(fmt::format(
        "Yama's kernel.yama.ptrace_scope is {}; run stacksnap with sudo{}, or set it to 0 with "
        "sysctl",
        scope.value_or(0), scope == 1 ? ", start the program with stacksnap -- COMMAND" : ""));
  }
  return because(fmt::format(
      "{}; a seccomp filter, AppArmor, SELinux or a user namespace forbids ptrace here; in a "
      "container, add CAP_SYS_PTRACE, or run stacksnap on the host",
      errno_text(error)));
}

}  // namespace stacksnap
