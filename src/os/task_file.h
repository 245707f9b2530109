// A thread's small file in /proc that is read again and again.
#pragma once

#include <optional>
#include <string_view>

#include "core/ids.h"
#include "os/fd.h"

namespace stacksnap {

// It stays open while the budget allows, which makes a read several times cheaper.
class TaskFile {
 public:
  explicit TaskFile(const char* name) : name_(name) {}

  // The text lasts until this thread of ours reads another. On failure, errno says why.
  std::optional<std::string_view> read(Pid pid, Tid tid);

  void close() { file_ = Fd(); }

 private:
  const char* name_;
  Fd file_;
};

}  // namespace stacksnap
