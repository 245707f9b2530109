// Files that a target names: found inside its root, and read so that no mount can hang us.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <tuple>

#include "os/fd.h"
#include "os/mounts.h"

namespace stacksnap {

// One version of one file. Inode numbers are used again, and files are rewritten in place.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;

  auto fields() const { return std::tie(device, inode, size, modified_ns, changed_ns); }
  bool operator==(const FileVersion&) const = default;
  bool operator<(const FileVersion& other) const { return fields() < other.fields(); }
};

// From the kernel's cache, so no server is asked. An empty path stands for `directory` itself.
std::optional<struct statx> cached_status(int directory, const std::string& path = "");

// None unless it is a regular file. Asks no server.
std::optional<FileVersion> version_of(const Fd& file);

// A regular file, open for reading. On a silent mount it reads as empty.
class TargetFile {
 public:
  TargetFile() = default;
  // `handle` may be open with O_PATH.
  TargetFile(const Fd& handle, std::optional<Mount> remote);

  size_t read_at(uint64_t offset, std::span<uint8_t> into) const;

  Fd& fd() const { return *file_; }
  explicit operator bool() const { return file_ != nullptr; }

 private:
  std::shared_ptr<Fd> file_;
  std::optional<Mount> remote_;
};

// A path, with `root` standing for "/" in it and in its links.
struct RootedPath {
  std::string root;
  std::string path;
};

// The root of thread `tid`, and `path` of its maps as the thread itself would spell it. They
// differ in a chroot.
RootedPath rooted_path(Tid tid, std::string path);

// Whether the last part of a path may be a link.
enum class Links { Follow, Refuse };

// An O_PATH handle. At a quick pace it fails with EWOULDBLOCK where a server would be asked.
Fd find_in_root(Tid tid, const RootedPath& place, Links links, Pace pace);

// Anything but a regular file, such as a FIFO or a device, is refused without being opened.
TargetFile open_regular(Tid tid, const RootedPath& place, Links links = Links::Follow);

}  // namespace stacksnap
