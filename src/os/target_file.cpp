#include "os/target_file.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "core/text.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

int64_t nanoseconds(const statx_timestamp& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

uint64_t device_of(const struct statx& status) {
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// For work that may be abandoned, and so must not use a number that is closed meanwhile.
std::shared_ptr<const Fd> duplicate(const Fd& file) {
  return std::make_shared<const Fd>(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
}

// Without O_NONBLOCK, a lease on the file would hold us up.
Fd open_for_reading(const Fd& handle) { return Fd::open(handle.path(), O_RDONLY | O_NONBLOCK); }

// One name in a directory: a handle on it, and where it leads if it is a link.
struct Entry {
  Fd handle;
  std::optional<std::string> link;
};

Entry read_entry(const Fd& directory, const std::string& name) {
  Entry entry{directory.open_in(name, O_PATH | O_NOFOLLOW)};
  const auto status = cached_status(entry.handle.get());
  if (status && S_ISLNK(status->stx_mode)) entry.link = read_link("", entry.handle.get());
  return entry;
}

}  // namespace

std::optional<struct statx> cached_status(int directory, const std::string& path) {
  struct statx status {};
  const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  if (statx(directory, path.c_str(), flags, STATX_BASIC_STATS, &status) == 0) return status;
  // Old seccomp profiles have no statx.
  struct stat old {};
  if ((errno != EPERM && errno != EINVAL && errno != ENOSYS) ||
      fstatat(directory, path.c_str(), &old, AT_EMPTY_PATH) != 0) {
    return std::nullopt;
  }
  status.stx_mode = old.st_mode;
  status.stx_nlink = old.st_nlink;
  status.stx_uid = old.st_uid;
  status.stx_gid = old.st_gid;
  status.stx_ino = old.st_ino;
  status.stx_size = old.st_size;
  status.stx_mtime = {old.st_mtim.tv_sec, static_cast<uint32_t>(old.st_mtim.tv_nsec)};
  status.stx_ctime = {old.st_ctim.tv_sec, static_cast<uint32_t>(old.st_ctim.tv_nsec)};
  status.stx_dev_major = major(old.st_dev);
  status.stx_dev_minor = minor(old.st_dev);
  status.stx_rdev_major = major(old.st_rdev);
  status.stx_rdev_minor = minor(old.st_rdev);
  return status;
}

std::optional<FileVersion> version_of(const Fd& file) {
  const auto status = file ? cached_status(file.get()) : std::nullopt;
  if (!status || !S_ISREG(status->stx_mode)) return std::nullopt;
  return FileVersion{device_of(*status), status->stx_ino, status->stx_size,
                     nanoseconds(status->stx_mtime), nanoseconds(status->stx_ctime)};
}

TargetFile::TargetFile(const Fd& handle, std::optional<Mount> remote) : remote_(std::move(remote)) {
  if (!remote_) {
    if (Fd file = open_for_reading(handle)) file_ = std::make_shared<Fd>(std::move(file));
    return;
  }
  auto file = ask_mount(*remote_, [copy = duplicate(handle)] { return open_for_reading(*copy); });
  if (!file || !*file) return;
  // Closing asks the server too.
  file_ = {new Fd(std::move(*file)), [mount = *remote_](Fd* open) {
             run_on_mount(
                 mount, [open] { delete open; }, kMountPatience);
           }};
}

size_t TargetFile::read_at(uint64_t offset, std::span<uint8_t> into) const {
  if (!remote_) return file_->read_at(offset, into);
  // In pieces that even a slow server sends in time.
  constexpr size_t kPiece = 256 << 10;
  size_t done = 0;
  while (done < into.size()) {
    const size_t size = std::min(kPiece, into.size() - done);
    const auto piece = ask_mount(*remote_, [file = file_, at = offset + done, size] {
      std::vector<uint8_t> bytes(size);
      bytes.resize(file->read_at(at, bytes));
      return bytes;
    });
    if (!piece) break;
    std::ranges::copy(*piece, into.begin() + static_cast<long>(done));
    done += piece->size();
    if (piece->size() < size) break;
  }
  return done;
}

RootedPath rooted_path(Tid tid, std::string path) {
  std::string root = proc_path(tid, "root");
  const std::string prefix = read_link(root).value_or("/");
  if (path.starts_with(prefix + '/')) path.erase(0, prefix.size());
  return {std::move(root), std::move(path)};
}

// Name by name, so that each step into a remote mount is seen before it is taken. The kernel is
// never given a link or "..", which is what keeps the walk inside the root.
Fd find_in_root(Tid tid, const RootedPath& place, Links links, Pace pace) {
  constexpr int kMostLinks = 40;
  const auto failure = [](int error) {
    errno = error;
    return Fd();
  };
  std::vector<Fd> trail;
  trail.push_back(Fd::open(place.root, O_PATH | O_DIRECTORY));
  std::string path = place.path;
  std::string_view rest = path;
  for (int followed = 0; !rest.empty() && trail.back();) {
    const std::string name(take_until(rest, '/'));
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name.empty() || name == "." || name == "..") continue;

    const auto status = cached_status(trail.back().get());
    const auto mount = remote_mount(tid, status ? device_of(*status) : 0, Unlisted::Local, pace);
    if (mount && pace == Pace::Quick) return failure(EWOULDBLOCK);
    auto entry = mount ? ask_mount(*mount, [directory = duplicate(trail.back()),
                                            name] { return read_entry(*directory, name); })
                       : read_entry(trail.back(), name);
    if (!entry || !entry->handle) return failure(ENOENT);
    if (!entry->link) {
      trail.push_back(std::move(entry->handle));
      continue;
    }
    if (++followed > kMostLinks || (links == Links::Refuse && rest.empty())) return failure(ELOOP);
    if (entry->link->starts_with('/')) trail.resize(1);
    path = *entry->link + '/' + std::string(rest);
    rest = path;
  }
  return std::move(trail.back());
}

TargetFile open_regular(Tid tid, const RootedPath& place, Links links) {
  const Fd handle = find_in_root(tid, place, links, Pace::Patient);
  const auto version = version_of(handle);
  if (!version) return {};
  return {handle, remote_mount(tid, version->device, Unlisted::Local, Pace::Patient)};
}

}  // namespace stacksnap
