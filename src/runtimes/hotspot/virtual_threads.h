// Virtual threads that are not on a carrier, whose frames lie in the heap. Nothing is stopped for
// this, so one counts only if it is the same after its frames have been read.
#pragma once

#include "core/tasks.h"
#include "runtimes/hotspot/code.h"
#include "runtimes/hotspot/heap.h"

namespace stacksnap::hotspot {

class VirtualThreads {
 public:
  VirtualThreads(std::shared_ptr<const VmTables> tables, std::shared_ptr<const Memory> memory,
                 bool wants_lines)
      : tables_(std::move(tables)), memory_(std::move(memory)), wants_lines_(wants_lines) {}

  TaskList read(const TaskOrder& order);

 private:
  // A return address, or in the interpreter a method and the place in its bytecode.
  using Step = std::pair<Address, Address>;

  void find_classes();
  std::vector<Address> members_of(Address set);
  std::vector<Address> list();
  const JavaSite* site(Address pc);
  std::shared_ptr<const JavaMethod> method(Address address);
  bool walk(Address chunk, std::vector<Step>& steps);
  Script name(const std::vector<Step>& steps);

  std::shared_ptr<const VmTables> tables_;
  std::shared_ptr<const Memory> memory_;
  bool wants_lines_;
  Vm vm_{*tables_, *memory_};
  JavaHeap heap_{vm_};
  std::map<std::string, Address> classes_;
  Address newest_class_ = 0;
  // For one reading.
  Wanted<JavaSite> sites_;
  Wanted<JavaMethod> methods_;
};

}  // namespace stacksnap::hotspot
