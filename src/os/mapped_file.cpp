#include "os/mapped_file.h"

#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <vector>

#include "os/procfs.h"

namespace stacksnap {
namespace {

using Proof = MappedFile::Proof;

constexpr std::string_view kDeleted = " (deleted)";
constexpr int64_t kSecond = 1'000'000'000;

int64_t nanoseconds(int64_t seconds, int64_t rest) {
  return static_cast<int64_t>(static_cast<uint64_t>(seconds) * kSecond + rest);
}

// None unless it is a regular file. Asks no server.
std::optional<FileVersion> version_of(const Fd& file) {
  if (!file) return std::nullopt;
  struct statx about {};
  if (statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &about) == 0) {
    if (!S_ISREG(about.stx_mode)) return std::nullopt;
    return FileVersion{makedev(about.stx_dev_major, about.stx_dev_minor), about.stx_ino,
                       about.stx_size, nanoseconds(about.stx_mtime.tv_sec, about.stx_mtime.tv_nsec),
                       nanoseconds(about.stx_ctime.tv_sec, about.stx_ctime.tv_nsec)};
  }
  // Old kernels and old seccomp profiles have no statx.
  struct stat old {};
  if (fstat(file.get(), &old) != 0 || !S_ISREG(old.st_mode)) return std::nullopt;
  return FileVersion{old.st_dev, old.st_ino, static_cast<uint64_t>(old.st_size),
                     nanoseconds(old.st_mtim.tv_sec, old.st_mtim.tv_nsec),
                     nanoseconds(old.st_ctim.tv_sec, old.st_ctim.tv_nsec)};
}

Fd open_for_reading(const Fd& handle) {
  // Without O_NONBLOCK, a lease on the file would hold us up.
  return Fd::open(fmt::format("/proc/self/fd/{}", handle.get()), O_RDONLY | O_NONBLOCK);
}

// The kernel prints a newline as \012, and those four characters as themselves.
std::string with_newlines(std::string path) {
  for (size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;)
    path.erase(at + 1, 3)[at] = '\n';
  return path;
}

// Offers `accept` a handle on each file that may be the mapped one, until it takes one. It is
// told whether the kernel itself linked to the file.
template <typename Accept>
void offer_routes(Tid tid, const Mapping& mapping, Accept accept) {
  const auto offer = [&](const std::string& path, bool linked) {
    Fd handle = Fd::open(path, O_PATH);
    return handle && accept(std::move(handle), linked);
  };
  const Range& range = mapping.range;
  if (offer(fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, range.start, range.end), true)) return;

  const std::string path = with_newlines(mapping.path);
  const std::string exe = proc_path(tid, "exe");
  if (read_link(exe) == path && offer(exe, true)) return;
  if (!path.starts_with('/')) return;
  const RootedPath rooted = rooted_path(tid, path);
  if (offer(rooted.root + rooted.path, false) || offer(path, false)) return;
  if (path != mapping.path && offer(rooted.root + mapping.path, false)) return;

  // A memfd, or a deleted library, is often still open in the process that loaded it.
  if (!path.ends_with(kDeleted)) return;
  constexpr int kDescriptorsTried = 32;
  for (int number = 3; number < kDescriptorsTried; ++number) {
    const std::string link = fmt::format("/proc/{}/fd/{}", tid, number);
    if (read_link(link) == path && offer(link, false)) return;
  }
}

std::optional<Proof> proof_that(const FileVersion& file, const Mapping& mapping, bool linked) {
  if (file.device == mapping.device && file.inode == mapping.inode) return Proof::Exact;
  // Only file systems with no device of their own have two sets of numbers.
  if (major(file.device) != 0 || file.device == mapping.device) {
    return linked && file.inode == mapping.inode ? std::optional(Proof::Likely) : std::nullopt;
  }
  if (linked) return Proof::Likely;
  if (mapping.path.ends_with(kDeleted)) return std::nullopt;
  // Overlayfs keeps the layer in the high bits.
  const bool same_inode = static_cast<uint32_t>(file.inode) == static_cast<uint32_t>(mapping.inode);
  return same_inode ? Proof::Likely : Proof::PathOnly;
}

// The files that some address space holds, by the device and inode that stat gives.
struct HeldFiles {
  std::mutex mutex;
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const MappedFile>> files;
  size_t sweep_at = 0;

  std::shared_ptr<const MappedFile> find(uint64_t device, uint64_t inode) {
    const std::lock_guard lock(mutex);
    const auto found = files.find({device, inode});
    return found == files.end() ? nullptr : found->second.lock();
  }

  void add(const std::shared_ptr<const MappedFile>& file) {
    const std::lock_guard lock(mutex);
    if (files.size() >= sweep_at) {
      std::erase_if(files, [](const auto& entry) { return entry.second.expired(); });
      sweep_at = 2 * files.size() + 64;
    }
    files[{file->version().device, file->version().inode}] = file;
  }
};

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::hold(Tid tid, const Mapping& mapping) {
  // Never destroyed: a tracer that is stuck in an attach may outlive main().
  static HeldFiles& held = *new HeldFiles;

  // While a handle is open, its inode number cannot pass to another file.
  std::shared_ptr<const MappedFile> file = held.find(mapping.device, mapping.inode);
  if (file && file->proof_ == Proof::Exact && version_of(file->handle_) == file->version_) {
    return file;
  }

  file = nullptr;
  offer_routes(tid, mapping, [&](Fd handle, bool linked) {
    const auto version = version_of(handle);
    const auto proof = version ? proof_that(*version, mapping, linked) : std::nullopt;
    if (!version || !proof) return false;
    file = held.find(version->device, version->inode);
    if (file && file->version_ == *version && file->proof_ == *proof && file->handle_) return true;
    if (!handle.keep(Fd::Need::Handle)) handle = Fd();
    file = std::make_shared<const MappedFile>(std::move(handle), *version, *proof);
    held.add(file);
    return true;
  });
  return file;
}

Fd MappedFile::open(Tid tid, const Mapping& mapping) const {
  if (handle_) return open_for_reading(handle_);
  Fd file;
  offer_routes(tid, mapping, [&](const Fd& handle, bool) {
    const auto now = version_of(handle);
    if (now && now->device == version_.device && now->inode == version_.inode)
      file = open_for_reading(handle);
    return static_cast<bool>(file);
  });
  return file;
}

bool MappedFile::matches(const Fd& file) const {
  auto now = version_of(file);
  // Deleting or renaming a file moves this time too.
  if (now) now->changed_ns = version_.changed_ns;
  return now == version_;
}

std::string plain_path(const Mapping& mapping) {
  std::string path = with_newlines(mapping.path);
  if (path.ends_with(kDeleted)) path.resize(path.size() - kDeleted.size());
  return path;
}

RootedPath rooted_path(Tid tid, std::string path) {
  std::string root = proc_path(tid, "root");
  const std::string prefix = read_link(root).value_or("/");
  if (path.starts_with(prefix + '/')) path.erase(0, prefix.size());
  return {std::move(root), std::move(path)};
}

Fd open_regular(const std::string& root, const std::string& path, Links links) {
  const Fd directory = Fd::open(root, O_PATH | O_DIRECTORY);
  if (!directory) return {};
  const int flags = O_PATH | O_CLOEXEC | (links == Links::Refuse ? O_NOFOLLOW : 0);
  open_how how{.flags = static_cast<uint64_t>(flags), .resolve = RESOLVE_IN_ROOT};
  Fd handle(
      static_cast<int>(syscall(SYS_openat2, directory.get(), path.c_str(), &how, sizeof how)));
  // Before Linux 5.6 an absolute link leads out of the root; callers check what they get anyway.
  if (!handle && errno != ENOENT) handle = Fd::open(root + '/' + path, flags);
  return version_of(handle) ? open_for_reading(handle) : Fd();
}

}  // namespace stacksnap
