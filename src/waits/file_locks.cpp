#include "waits/file_locks.h"

#include <sys/stat.h>

#include <algorithm>

#include "core/text.h"
#include "os/descriptor.h"
#include "os/fd.h"
#include "os/procfs.h"
#include "os/target_file.h"

namespace stacksnap {
namespace {

// A search of every process's descriptors gives up after this, and rests for a multiple of it.
constexpr auto kLongestSearch = std::chrono::milliseconds(100);
constexpr int kRestPerSearch = 10;
constexpr size_t kMostFindings = 4096;

// What the kernel remembers of the file: a network file system is not asked.
struct statx status_of(const LockRequest& request) {
  constexpr struct statx kUnknown {};
  return cached_status(AT_FDCWD, descriptor_path(request.tid, request.descriptor))
      .value_or(kUnknown);
}

// The bytes that fcntl(2) was asked for. The sums wrap, as the target may have scribbled on them.
void set_range(FileLock& lock, const LockRequest& request, std::string_view info) {
  const struct flock& range = request.range;
  uint64_t start = range.l_start;
  if (range.l_whence == SEEK_CUR) start += status_number(info, "pos").value_or(0);
  if (range.l_whence == SEEK_END) start += status_of(request).stx_size;
  lock.first = range.l_len < 0 ? start + range.l_len : start;
  if (range.l_len != 0) lock.last = range.l_len < 0 ? start - 1 : start + range.l_len - 1;
}

std::vector<FileLock> locks_at(Pid pid, int descriptor) {
  return parse_file_locks(read_file(descriptor_info_path(pid, descriptor)).value_or(""));
}

// Removes "major:minor:" from `text`.
uint64_t take_device(std::string_view& text, int base) {
  const uint64_t major = parse_number<uint32_t>(take_until(text, ':'), base).value_or(0);
  return major << 32 | parse_number<uint32_t>(take_until(text, ':'), base).value_or(0);
}

// "1: POSIX  ADVISORY  WRITE 4120 fe:00:1234 0 EOF". A waiter has "->" after the number.
std::optional<FileLock> parse_lock(std::string_view line) {
  if (take_word(line) == "lock:") take_word(line);
  FileLock lock;
  const std::string_view kind = take_word(line);
  if (kind == "POSIX") {
    lock.kind = FileLock::Kind::Posix;
  } else if (kind == "OFDLCK") {
    lock.kind = FileLock::Kind::OpenFile;
  } else if (kind != "FLOCK") {
    return std::nullopt;
  }
  take_word(line);
  lock.exclusive = take_word(line) == "WRITE";
  lock.pid = parse_number<Pid>(take_word(line)).value_or(0);
  std::string_view file = take_word(line);
  lock.device = take_device(file, 16);
  const auto inode = parse_number<uint64_t>(file);
  const auto first = parse_number<int64_t>(take_word(line));
  if (!inode || !first) return std::nullopt;
  lock.inode = *inode;
  lock.first = *first;
  lock.last = parse_number<int64_t>(take_word(line)).value_or(INT64_MAX);
  return lock;
}

}  // namespace

std::vector<FileLock> parse_file_locks(std::string_view text) {
  std::vector<FileLock> locks;
  while (!text.empty()) {
    if (const auto lock = parse_lock(take_until(text, '\n'))) locks.push_back(*lock);
  }
  return locks;
}

bool excludes(const FileLock& granted, const FileLock& wanted) {
  using enum FileLock::Kind;
  const bool same_file =
      granted.inode == wanted.inode && (wanted.device == 0 || granted.device == wanted.device);
  const bool own = granted.kind == Posix && wanted.kind == Posix && granted.pid == wanted.pid;
  return same_file && !own && (granted.kind == Flock) == (wanted.kind == Flock) &&
         (granted.exclusive || wanted.exclusive) && granted.first <= wanted.last &&
         wanted.first <= granted.last;
}

uint64_t device_of_mount(std::string_view mountinfo, uint64_t mount_id) {
  while (!mountinfo.empty()) {
    std::string_view line = take_until(mountinfo, '\n');
    if (parse_number<uint64_t>(take_word(line)) != mount_id) continue;
    take_word(line);
    std::string_view device = take_word(line);
    return take_device(device, 10);
  }
  return 0;
}

struct FileLocks::Query {
  LockRequest request;
  FileLock wanted;
  std::vector<FileLock> own;  // already held through the waiter's open file

  bool blocked_by(const FileLock& lock) const {
    const bool is_own = lock.kind == wanted.kind && std::count(own.begin(), own.end(), lock) > 0;
    return !is_own && excludes(lock, wanted);
  }

  bool held_at(Pid pid, int descriptor) const {
    const auto locks = locks_at(pid, descriptor);
    return std::any_of(locks.begin(), locks.end(), [&](auto& lock) { return blocked_by(lock); });
  }

  // With a `name`, looks only at the files so named, which is much quicker.
  std::optional<int> held_in(Pid pid, Time deadline, const std::string& name = "") const {
    for (const int descriptor : list_ids(proc_path(pid, "fd"))) {
      if (Clock::now() > deadline) break;
      if (!name.empty() && descriptor_name(pid, descriptor) != name) continue;
      if (held_at(pid, descriptor)) return descriptor;
    }
    return std::nullopt;
  }
};

void FileLocks::begin_round() {
  found_for_.clear();
  table_.reset();
  devices_.clear();
  if (findings_.size() > kMostFindings) findings_.clear();
}

uint64_t FileLocks::device(const LockRequest& request, uint64_t mount_id) {
  const auto [entry, fresh] = devices_.try_emplace({request.pid, mount_id});
  if (fresh) {
    const std::string mounts = read_file(proc_path(request.tid, "mountinfo")).value_or("");
    entry->second = device_of_mount(mounts, mount_id);
  }
  return entry->second;
}

FileLocks::Finding FileLocks::search(const Query& query, bool everywhere) {
  if (!table_) table_ = parse_file_locks(read_file("/proc/locks").value_or(""));
  const Time deadline = Clock::now() + kLongestSearch;
  for (const FileLock& lock : *table_) {
    if (lock.pid <= 0 || !query.blocked_by(lock)) continue;
    if (const auto descriptor = query.held_in(lock.pid, deadline)) return {lock.pid, *descriptor};
    // Where we may not look at its descriptors, the table's word must do.
    const bool closed_to_us = !Fd::open(proc_path(lock.pid, "fd")) && errno == EACCES;
    if (lock.kind == FileLock::Kind::Posix || closed_to_us) return {lock.pid};
  }
  if (!everywhere) return {};

  // Whoever took the lock has passed the open file on, as flock(1) does to its shell, or the table
  // does not say who did. The waiter comes last: what it has, it may only have inherited.
  const LockRequest& request = query.request;
  const std::string name = descriptor_name(request.tid, request.descriptor);
  const Time started = Clock::now();
  Finding found;
  std::vector<Pid> processes = list_ids("/proc");
  std::stable_partition(processes.begin(), processes.end(),
                        [&](Pid pid) { return pid != request.pid; });
  for (const Pid pid : processes) {
    if (Clock::now() > deadline) break;
    if (const auto descriptor = query.held_in(pid, deadline, name)) {
      found.pid = pid;
      found.descriptor = *descriptor;
      break;
    }
  }
  found.search_due = started + kRestPerSearch * (Clock::now() - started);
  return found;
}

Pid FileLocks::holder(const LockRequest& request) {
  const auto info = read_file(descriptor_info_path(request.tid, request.descriptor));
  if (!info) return 0;
  const auto inode = status_number(*info, "ino");  // since Linux 5.14
  Query query{request,
              {.kind = request.kind,
               .exclusive = request.range.l_type == F_WRLCK,
               .pid = request.pid,
               .device = device(request, status_number(*info, "mnt_id").value_or(0)),
               .inode = inode ? *inode : status_of(request).stx_ino},
              parse_file_locks(*info)};
  set_range(query.wanted, request, *info);

  Finding& last = findings_[{query.wanted.device, query.wanted.inode}];
  Finding& found = found_for_[request.tid] = last;
  if (last.descriptor >= 0 && query.held_at(last.pid, last.descriptor)) return last.pid;
  // A search that found a holder is worth making again for the next waiter.
  const bool rested = last.pid != 0 || Clock::now() > last.search_due;
  found = search(query, rested);
  if (rested || found.pid != 0) last = found;
  return found.pid;
}

std::vector<Pid> FileLocks::sharers(Tid waiter) const {
  const auto entry = found_for_.find(waiter);
  if (entry == found_for_.end() || entry->second.descriptor < 0) return {};
  const Finding& holder = entry->second;
  const std::string name = descriptor_name(holder.pid, holder.descriptor);
  const std::vector<FileLock> held = locks_at(holder.pid, holder.descriptor);
  const Time deadline = Clock::now() + kLongestSearch;
  std::vector<Pid> found;
  for (const Pid pid : list_ids("/proc")) {
    if (Clock::now() > deadline) break;
    const auto shares = [&](int fd) {
      return descriptor_name(pid, fd) == name && locks_at(pid, fd) == held;
    };
    if (std::ranges::any_of(list_ids(proc_path(pid, "fd")), shares)) found.push_back(pid);
  }
  return found;
}

}  // namespace stacksnap
