// A file that a process maps, held by identity so that it outlives its path and the process.
#pragma once

#include <memory>
#include <string>
#include <tuple>

#include "core/address_space.h"
#include "os/fd.h"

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

class MappedFile {
 public:
  // How well it is known that this is the file that was mapped. On overlayfs and btrfs, maps and
  // stat give one file different numbers, so there its bytes should be held against the memory.
  enum class Proof : uint8_t { Exact, Likely, PathOnly };

  // The file behind `mapping` in the process of thread `tid`; null if it cannot be reached.
  static std::shared_ptr<const MappedFile> hold(Tid tid, const Mapping& mapping);

  MappedFile(Fd handle, FileVersion version, Proof proof)
      : handle_(std::move(handle)), version_(version), proof_(proof) {}

  const FileVersion& version() const { return version_; }
  Proof proof() const { return proof_; }

  // Opens it for reading, which may hang on a network file system. If there was no descriptor to
  // spare for holding it, it is looked for again as `mapping` of thread `tid`.
  Fd open(Tid tid, const Mapping& mapping) const;

  // Whether it has been written to since. A plug-in that is rewritten in place and loaded again
  // looks the same in maps. As quick as one system call, and false if no descriptor is held.
  bool rewritten() const { return handle_ && !matches(handle_); }

  // Whether `file` is this one, and has not been written to since it was first held.
  bool matches(const Fd& file) const;

 private:
  Fd handle_;  // O_PATH
  FileVersion version_;
  Proof proof_;
};

// A mapping's path as it was given to open(): newlines restored, and no " (deleted)".
std::string plain_path(const Mapping& mapping);

// The root of thread `tid`, and `path` of its maps as the thread itself would spell it. They
// differ in a chroot.
struct RootedPath {
  std::string root;
  std::string path;
};
RootedPath rooted_path(Tid tid, std::string path);

// Opens a regular file for reading, with `root` standing for "/" in `path` and in its links.
// Anything else, such as a FIFO or a device, is refused without being opened.
enum class Links { Follow, Refuse };
Fd open_regular(const std::string& root, const std::string& path, Links links = Links::Follow);

}  // namespace stacksnap
