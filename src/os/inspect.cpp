#include "os/inspect.h"

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/text.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

uint64_t aux_value(std::string_view auxv, uint64_t type) {
  for (Elf64_auxv_t entry{}; auxv.size() >= sizeof entry; auxv.remove_prefix(sizeof entry)) {
    std::memcpy(&entry, auxv.data(), sizeof entry);
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

template <typename Item>
std::vector<Item> read_array(const ProcessMemory& memory, Address address, uint64_t bytes) {
  constexpr uint64_t kMostBytes = 4 << 20;
  std::vector<Item> items(std::min(bytes, kMostBytes) / sizeof(Item));
  const std::span into(reinterpret_cast<uint8_t*>(items.data()), items.size() * sizeof(Item));
  items.resize(memory.read(address, into) / sizeof(Item));
  return items;
}

// From the kernel's cache, so that a dead file server cannot hang us.
std::optional<struct statx> cached_stat(const std::string& path) {
  struct statx info {};
  const unsigned fields = STATX_TYPE | STATX_MODE | STATX_UID | STATX_GID;
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, fields, &info) != 0) return std::nullopt;
  return info;
}

// The second of the four ids on a line of `status`.
std::optional<uint32_t> effective_id(std::string_view status, std::string_view key) {
  std::string_view ids = status_field(status, key);
  take_word(ids);
  return parse_number<uint32_t>(take_word(ids));
}

bool links_leak_check(const ProcessMemory& memory, const std::vector<Elf64_Dyn>& dynamic,
                      Address bias) {
  const auto value = [&](int64_t tag) -> uint64_t {
    const auto entry = std::ranges::find(dynamic, tag, &Elf64_Dyn::d_tag);
    return entry == dynamic.end() ? 0 : entry->d_un.d_val;
  };
  // Sanitizers start from .preinit_array, and next to nothing else does, so the strings of most
  // programs need not be read.
  if (value(DT_PREINIT_ARRAYSZ) == 0) return false;
  // Once the loader has run, it may have added the bias itself.
  const Address strings = value(DT_STRTAB) < bias ? value(DT_STRTAB) + bias : value(DT_STRTAB);
  const auto bytes = read_array<char>(memory, strings, value(DT_STRSZ));
  const std::string_view names(bytes.data(), bytes.size());
  // A runtime that is linked in may export nothing but what it intercepts.
  return std::ranges::any_of(
      std::array{"__asan_", "__lsan_", "liblsan.", "__hwasan_", "__libc_memalign"},
      [&](const char* name) { return names.find(name) != std::string_view::npos; });
}

}  // namespace

bool is_32_bit(std::string_view auxv) {
  // Read as 64 bits, the first entry's small type would take in its value.
  uint64_t type = 0;
  if (auxv.size() >= sizeof type) std::memcpy(&type, auxv.data(), sizeof type);
  return type > UINT32_MAX;
}

Address entry_point(std::string_view auxv) { return aux_value(auxv, AT_ENTRY); }

Build read_build(const ProcessMemory& memory, std::string_view auxv) {
  const Address table = aux_value(auxv, AT_PHDR);
  Address bias = 0;
  Build build;
  for (const Elf64_Phdr& header :
       read_array<Elf64_Phdr>(memory, table, aux_value(auxv, AT_PHNUM) * sizeof(Elf64_Phdr))) {
    if (header.p_type == PT_PHDR) bias = table - header.p_vaddr;
    const Address start = bias + header.p_vaddr;
    if (header.p_type == PT_DYNAMIC) {
      build.checks_for_leaks =
          links_leak_check(memory, read_array<Elf64_Dyn>(memory, start, header.p_memsz), bias);
    } else if (header.p_type == PT_NOTE) {
      // The type and the name of the note that holds Go's build id.
      constexpr std::string_view kGoNote("\4\0\0\0Go\0", 7);
      const auto notes = read_array<char>(memory, start, std::min<uint64_t>(header.p_memsz, 1024));
      build.is_go |= std::string_view(notes.data(), notes.size()).find(kGoNote) != kGoNote.npos;
    }
  }
  return build;
}

bool is_checking_for_leaks(Pid pid, Tid tid) {
  const std::string children = read_file(task_path(pid, tid, "children")).value_or("");
  for (std::string_view rest = children; const auto child = parse_number<Pid>(take_word(rest));) {
    const auto stat = read_stat(*child, *child);
    if (stat && stat->exit_signal == 0) return true;
  }
  return false;
}

bool lost_privilege(Pid pid) {
  const auto file = cached_stat(proc_path(pid, "exe"));
  if (!file || (file->stx_mode & (S_ISUID | S_ISGID)) == 0) return false;
  const std::string status = read_status(pid);
  return ((file->stx_mode & S_ISUID) != 0 && effective_id(status, "Uid") != file->stx_uid) ||
         ((file->stx_mode & S_ISGID) != 0 && effective_id(status, "Gid") != file->stx_gid);
}

bool is_endless_device(Tid tid, int fd) {
  const auto file = cached_stat(proc_path(tid, "fd/" + std::to_string(fd)));
  if (!file || !S_ISCHR(file->stx_mode) || file->stx_rdev_major != 1) return false;
  return file->stx_rdev_minor == 5 || (file->stx_rdev_minor >= 7 && file->stx_rdev_minor <= 9);
}

uint64_t caught_signals(Tid tid) {
  return status_number(read_status(tid), "SigCgt", 16).value_or(~uint64_t{0});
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
