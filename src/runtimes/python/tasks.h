// asyncio's waiting tasks, each with the chain of coroutines that it awaits. Nothing is stopped for
// this, so a chain counts only if it reads the same twice.
#pragma once

#include "core/tasks.h"
#include "runtimes/python/greenlets.h"
#include "runtimes/python/interpreter.h"

namespace stacksnap::python {

class Tasks {
 public:
  Tasks(Instance runtime, bool wants_lines);
  Tasks(const Tasks&) = delete;
  Tasks& operator=(const Tasks&) = delete;

  TaskList read(const TaskOrder& order);

 private:
  enum class Chain { Waiting, NotWaiting, Torn };

  std::vector<Address> list_weak_set();
  void list_linked(Address interpreter, std::vector<Address>& tasks);
  Address coroutine_of(Address task);
  Address awaited_by(Address frame, std::string_view fields);
  bool yields_from(const RawFrame& frame) const;
  Chain read_chain(Address coroutine, std::vector<RawFrame>& frames);

  Instance runtime_;
  Objects objects_;
  Functions functions_;
  Greenlets greenlets_{runtime_, objects_, functions_};
  Global weak_set_{"asyncio.tasks", runtime_.layout.minor < 12 ? "_all_tasks" : "_scheduled_tasks",
                   SIZE_MAX};
  Address awaited_ = 0;        // the future at the end of the last chain
  uint32_t coroutine_at_ = 0;  // in a task that is written in C
};

}  // namespace stacksnap::python
