// One process's perf-PID.map: finding it, trusting it, and following it as it grows.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <string>

#include "core/address_space.h"
#include "os/target_file.h"
#include "symbols/options.h"
#include "symbols/perf_map.h"

namespace stacksnap {

class JitNames {
 public:
  JitNames(const AddressSpace& space, Notes& warnings);

  // Whether `space` is of the same run of the same program, and whether that is over.
  bool serves(const AddressSpace& space) const;
  bool expired() const { return memory_.expired(); }

  // Valid until the next call.
  const PerfMap::Function* find(const AddressSpace& space, Address address);

 private:
  void reopen(Tid tid);
  std::optional<std::string> objection_to(const struct statx& file) const;
  void read_news();

  Notes& warnings_;
  std::weak_ptr<const ProcessMemory> memory_;
  std::string path_;  // under the process's root; empty if it was gone before we could ask
  std::vector<uid_t> owners_;
  Duration started_{};  // in Unix time

  TargetFile file_;  // kept if it can be, so that the last samples of a process are named too
  Time next_look_{};
  PerfMap map_;
  uint64_t read_to_ = 0;
  int64_t modified_ns_ = 0;
  std::string tail_;  // the bytes before `read_to_`, to notice a file that was written anew
};

}  // namespace stacksnap
