// Which processes can be sampled, and why another cannot.
#pragma once

#include <string>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// Throws Error unless the ids in /proc are those that ptrace takes.
void require_own_proc();

// The process that has thread `id`. Throws Error if it is not one that could be sampled.
Pid resolve_target(Tid id);

// Every descendant of `roots`, but for us and the rest of our pipeline.
std::vector<Pid> descendants_of(const std::vector<Pid>& roots);

// Whether there are any such, as far as its main thread's children show.
bool has_descendants(Pid pid);

// A shell that we follow may start the rest of our pipeline after we have attached.
bool joins_our_pipeline(Pid pid);

// Whether it is gone, or a zombie with no thread left.
bool has_ended(Pid pid);

// "4120 (redis-server)"
std::string describe_process(Pid pid);

// The cause and the remedy, when attaching to a thread or reading it failed with `error`.
std::string explain_refusal(Pid pid, Tid tid, int error);

}  // namespace stacksnap
