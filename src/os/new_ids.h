// The ids that the kernel has given to new threads and processes, of any owner.
#pragma once

#include <optional>
#include <vector>

#include "core/ids.h"
#include "os/scheduler.h"

namespace stacksnap {

class NewIds {
 public:
  NewIds() { skip(); }

  // Those since the last call, oldest first. Many may have gone again, and the newest may not show
  // in /proc yet.
  std::vector<Tid> take();
  // Where the kernel hides its last id, only the processes that /proc lists are given.
  bool has_threads() const { return last_.has_value(); }

 private:
  void skip();

  RunQueue loadavg_;
  std::optional<Tid> last_;
  std::vector<Pid> listed_;
};

}  // namespace stacksnap
