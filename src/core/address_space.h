// What a process had mapped at one time: immutable, and shared until it changes.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

class MappedFile;
class ProcessMemory;

// One line of /proc/PID/maps.
struct Mapping {
  Range range;
  uint64_t offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;  // 0 where no file backs it
  bool executable = false;
  bool writable = false;
  std::string path;  // as the kernel prints it; "[vdso]", or empty, where there is no file
  std::shared_ptr<const MappedFile> file;  // held only for files that may hold code
};

struct AddressSpace {
  uint64_t serial = 0;  // never used twice, so caches can be keyed by it
  Pid pid = 0;
  Tid live_tid = 0;  // a thread whose /proc entry worked; the leader's fails once it has exited
  std::vector<Mapping> mappings;  // sorted; the executable ones, and the others of their files
  std::shared_ptr<const ProcessMemory> memory;  // reads nothing after an exit or an exec

  const Mapping* find(Address address) const {
    auto after = std::upper_bound(mappings.begin(), mappings.end(), address,
                                  [](Address a, const Mapping& m) { return a < m.range.end; });
    return after != mappings.end() && after->range.contains(address) ? &*after : nullptr;
  }
};

}  // namespace stacksnap
