// A file that a process maps, held by identity so that it outlives its path and the process.
#pragma once

#include <memory>
#include <string>

#include "core/address_space.h"
#include "os/target_file.h"

namespace stacksnap {

class MappedFile {
 public:
  // How well it is known that this is the file that was mapped. On overlayfs and btrfs, maps and
  // stat give one file different numbers, so there its bytes should be held against the memory.
  enum class Proof : uint8_t { Exact, Likely, PathOnly };

  struct Found {
    std::shared_ptr<const MappedFile> file;  // null if it cannot be reached
    bool looked_up = false;                  // it was not held already
    bool needs_patience = false;             // only a server could say where it is
  };
  // The file behind `mapping` in the process of thread `tid`.
  static Found hold(Tid tid, const Mapping& mapping, Pace pace);

  MappedFile(Fd handle, FileVersion version, Proof proof)
      : handle_(std::move(handle)), version_(version), proof_(proof) {}

  const FileVersion& version() const { return version_; }
  Proof proof() const { return proof_; }

  // Not for the tracer. If there was no descriptor to spare for holding it, it is looked for again
  // as `mapping` of thread `tid`.
  TargetFile open(Tid tid, const Mapping& mapping) const;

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

// The mount of a mapping's file, if that is remote.
std::optional<Mount> remote_mount_of(Tid tid, const Mapping& mapping, Pace pace);

}  // namespace stacksnap
