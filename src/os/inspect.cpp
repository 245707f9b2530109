#include "os/inspect.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "core/text.h"
#include "os/mounts.h"
#include "os/procfs.h"
#include "os/target_file.h"

namespace stacksnap {
namespace {

uint64_t aux_value(std::string_view auxv, uint64_t type) {
  for (Elf64_auxv_t entry{}; auxv.size() >= sizeof entry; auxv.remove_prefix(sizeof entry)) {
    std::memcpy(&entry, auxv.data(), sizeof entry);
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

// The second of the four ids on a line of `status`.
std::optional<uint32_t> effective_id(std::string_view status, std::string_view key) {
  std::string_view ids = status_field(status, key);
  take_word(ids);
  return parse_number<uint32_t>(take_word(ids));
}

}  // namespace

bool is_32_bit(std::string_view auxv) {
  // Read as 64 bits, the first entry's small type would take in its value.
  uint64_t type = 0;
  if (auxv.size() >= sizeof type) std::memcpy(&type, auxv.data(), sizeof type);
  return type > UINT32_MAX;
}

Address entry_point(std::string_view auxv) { return aux_value(auxv, AT_ENTRY); }

bool is_checking_for_leaks(Pid pid, Tid tid) {
  return std::ranges::any_of(list_children(pid, tid), [](Pid child) {
    const auto stat = read_stat(child, child);
    return stat && stat->exit_signal == 0;
  });
}

bool lost_privilege(Pid pid) {
  const std::string path = proc_path(pid, "exe");
  const auto file = cached_status(AT_FDCWD, path);
  if (!file) return false;
  // A server would have to be asked, and the process waits for us.
  const bool is_local = !remote_mount(pid, makedev(file->stx_dev_major, file->stx_dev_minor),
                                      Unlisted::Local, Pace::Quick);
  const bool has_capabilities =
      is_local && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
  if (!has_capabilities && (file->stx_mode & (S_ISUID | S_ISGID)) == 0) return false;
  const std::string status = read_status(pid);
  return ((file->stx_mode & S_ISUID) != 0 && effective_id(status, "Uid") != file->stx_uid) ||
         ((file->stx_mode & S_ISGID) != 0 && effective_id(status, "Gid") != file->stx_gid) ||
         (has_capabilities && status_number(status, "CapPrm", 16) == 0U);
}

bool has_seccomp_filter(Tid tid) {
  const std::string status = read_status(tid);
  return status.empty() || status_number(status, "Seccomp").value_or(0) != 0;
}

bool may_make_large_writes(Pid pid, Tid tid) {
  const std::string counters = read_file(task_path(pid, tid, "io")).value_or("");
  return status_number(counters, "wchar") > PIPE_BUF * status_number(counters, "syscw").value_or(0);
}

SignalState signal_state(Tid tid) {
  const std::string status = read_status(tid);
  const auto set = [&](const char* key) { return status_number(status, key, 16); };
  const uint64_t caught = set("SigCgt").value_or(~uint64_t{0});
  const uint64_t by_default =
      signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  return {
      .caught = caught,
      .ignored = set("SigIgn").value_or(0) | (by_default & ~caught),
      .due = (set("SigPnd").value_or(0) | set("ShdPnd").value_or(0)) & ~set("SigBlk").value_or(0)};
}

bool is_init(Pid pid) {
  return pid == 1 || status_field(read_status(pid), "NSpid").ends_with("\t1");
}

Pid process_of(Tid tid) {
  return static_cast<Pid>(status_number(read_status(tid), "Tgid").value_or(tid));
}

Tid tracer_of(Tid tid) {
  const std::string status = read_status(tid);
  return static_cast<Tid>(status_number(status, "TracerPid").value_or(0));
}

}  // namespace stacksnap
