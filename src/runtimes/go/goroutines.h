// Lists goroutines with their stacks. Nothing is stopped for this, so one counts only if it is the
// same after its stack has been read.
#pragma once

#include <unordered_map>

#include "core/tasks.h"
#include "runtimes/go/collections.h"
#include "runtimes/go/layout.h"
#include "runtimes/go/table.h"

namespace stacksnap::go {

class GoroutineReader {
 public:
  // `frame_at` takes the process's addresses.
  using FrameAt = std::function<std::optional<TableFrame>(Address)>;
  GoroutineReader(std::shared_ptr<const Memory> memory, GoLayout layout, FrameAt frame_at)
      : memory_(std::move(memory)), layout_(std::move(layout)), frame_at_(std::move(frame_at)) {}

  TaskList read(const TaskOrder& order);

 private:
  std::optional<TaskGroup> read_one(Address g, bool on_threads_too);
  void walk(std::string_view g, bool in_call, TaskGroup& found);
  void find_suspects(std::vector<TaskGroup>& groups, const std::vector<std::string>& stacks);

  std::shared_ptr<const Memory> memory_;
  GoLayout layout_;
  Collections collections_{layout_.plain_variables};
  FrameAt frame_at_;
  std::string stack_;  // of the last walk
  Address poll_ = 0;   // the runtime's record of the descriptor that it waits on
  std::unordered_map<Address, std::optional<TableFrame>> frames_;
};

}  // namespace stacksnap::go
