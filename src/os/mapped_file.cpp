#include "os/mapped_file.h"

#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "os/procfs.h"

namespace stacksnap {
namespace {

using Proof = MappedFile::Proof;

constexpr std::string_view kDeleted = " (deleted)";

// The kernel prints a newline as \012, and those four characters as themselves.
std::string with_newlines(std::string path) {
  for (size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;)
    path.erase(at + 1, 3)[at] = '\n';
  return path;
}

// Offers `accept` a handle on each file that may be the mapped one, until it takes one. It is
// told whether the kernel itself linked to the file, which asks no server. Returns false if a
// route was left untried for want of patience.
template <typename Accept>
bool offer_routes(Tid tid, const Mapping& mapping, Pace pace, Accept accept) {
  const auto by_link = [&](const std::string& link, bool linked) {
    Fd handle = Fd::open(link, O_PATH);
    return handle && accept(std::move(handle), linked);
  };
  bool tried_all = true;
  const auto by_path = [&](const RootedPath& place) {
    Fd handle = find_in_root(tid, place, Links::Follow, pace);
    tried_all = tried_all && (handle || errno != EWOULDBLOCK);
    return handle && accept(std::move(handle), false);
  };
  const Range& range = mapping.range;
  if (by_link(fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, range.start, range.end), true)) {
    return true;
  }

  const std::string path = with_newlines(mapping.path);
  const std::string exe = proc_path(tid, "exe");
  if ((read_link(exe) == path && by_link(exe, true)) || !path.starts_with('/')) return true;
  const RootedPath rooted = rooted_path(tid, path);
  if (by_path(rooted) || by_path({"/", path})) return true;
  if (path != mapping.path && by_path({rooted.root, mapping.path})) return true;

  // A memfd, or a deleted library, is often still open in the process that loaded it.
  constexpr int kDescriptorsTried = 32;
  for (int number = 3; number < kDescriptorsTried && path.ends_with(kDeleted); ++number) {
    const std::string link = descriptor_path(tid, number);
    if (read_link(link) == path && by_link(link, false)) return true;
  }
  return tried_all;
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

MappedFile::Found MappedFile::hold(Tid tid, const Mapping& mapping, Pace pace) {
  // Never destroyed: a background job may outlive main().
  static HeldFiles& held = *new HeldFiles;

  // While a handle is open, its inode number cannot pass to another file.
  std::shared_ptr<const MappedFile> file = held.find(mapping.device, mapping.inode);
  if (file && file->proof_ == Proof::Exact && version_of(file->handle_) == file->version_) {
    return {file};
  }

  file = nullptr;
  const bool tried_all = offer_routes(tid, mapping, pace, [&](Fd handle, bool linked) {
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
  return {file, true, !tried_all};
}

TargetFile MappedFile::open(Tid tid, const Mapping& mapping) const {
  const auto remote = remote_mount_of(tid, mapping, Pace::Patient);
  if (handle_) return {handle_, remote};
  TargetFile file;
  offer_routes(tid, mapping, Pace::Patient, [&](const Fd& handle, bool) {
    const auto now = version_of(handle);
    if (now && now->device == version_.device && now->inode == version_.inode) {
      file = {handle, remote};
    }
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

std::optional<Mount> remote_mount_of(Tid tid, const Mapping& mapping, Pace pace) {
  if (mapping.path.starts_with("/memfd:")) return std::nullopt;
  return remote_mount(tid, mapping.device, Unlisted::Remote, pace);
}

}  // namespace stacksnap
