// A JVM's threads: their names, and the locks that they wait for.
#pragma once

#include <unordered_map>

#include "core/runtime.h"
#include "runtimes/hotspot/heap.h"

namespace stacksnap::hotspot {

// Each `id` is a thread's in its own PID namespace.
class JavaThreads {
 public:
  JavaThreads(std::shared_ptr<const VmTables> tables, std::shared_ptr<const Memory> memory)
      : tables_(std::move(tables)), memory_(std::move(memory)) {}

  std::string name(Tid id);

  // A monitor, a ReentrantLock or a thread, without its `read_turn`. `timed` is of the thread's
  // sleep.
  std::optional<RuntimeLock> awaited_lock(Tid id, bool timed, bool wants_holder);

 private:
  struct Known {
    Address address = 0;
    Tid id = 0;
    Range stack;

    bool operator==(const Known&) const = default;
  };

  void catch_up();
  Tid id_of(Address thread) const;
  Address find(Tid id);
  Address object_of(Address thread);
  Address awaited_monitor(Address thread);
  Tid holder_of(Address monitor);

  std::shared_ptr<const VmTables> tables_;
  std::shared_ptr<const Memory> memory_;
  Vm vm_{*tables_, *memory_};
  JavaHeap heap_{vm_};
  std::vector<Known> known_;  // the oldest first, and among them some that have ended
  std::unordered_map<Address, Known> last_holders_;  // by monitor
};

}  // namespace stacksnap::hotspot
