// Which call a sleeper is in, and what that call's arguments name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/system_call_site.h"
#include "os/memory.h"
#include "waits/wait_reader.h"

namespace stacksnap {

// A sleeper's call, with what is needed to follow its pointers.
struct SleepingCall {
  Pid pid;
  Tid tid;
  std::string name;  // of the call that was made, though the kernel may have restarted it since
  Call call;
  arch::SystemCallSite site;
  Address pc;
  const AddressSpace& space;
  const ProcessMemory& memory;

  int int_arg(size_t index) const { return static_cast<int>(call.args[index]); }
};

// The sleeper must be in a call, and its snapshot must have an address space with memory.
SleepingCall identify_call(const Sleeper& sleeper);

// The descriptors that it waits on. None for an event loop's long list.
std::vector<int> awaited_descriptors(const SleepingCall& call);

// For a wait in epoll, the descriptors that it watches. None if the process has many open.
std::vector<int> watched_descriptors(const SleepingCall& call);

// The file that it names by path, as the opening of a FIFO does.
std::optional<std::string> awaited_path(const SleepingCall& call);

}  // namespace stacksnap
