#include "waits/lock_table.h"

#include <optional>

#include "core/text.h"

namespace stacksnap {
namespace {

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

}  // namespace stacksnap
