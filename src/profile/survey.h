// A survey with names, as the outputs get it. It needs no other table, so it can be kept.
#pragma once

#include <algorithm>
#include <span>

#include "core/survey.h"
#include "profile/sample.h"

namespace stacksnap {

struct Survey : SurveyFacts {
  // Equal tasks, or equal threads of a process that is not sampled, which have no stack.
  struct Group {
    SampleOrigin origin;
    uint64_t count = 0;
    StackId stack = kEmptyStack;
  };

  void add(const SampleOrigin& origin, uint64_t count, const Stacks& from,
           std::span<const FrameId> frames) {
    StackId stack = kEmptyStack;
    for (const FrameId id : frames) stack = stacks.push(stack, stacks.intern(from.frame(id)));
    groups.push_back({origin, count, stack});
  }

  // Null if it has none. The processes are in the order of their ids.
  const ProcessFacts* facts_of(Pid pid) const {
    const auto found = std::ranges::lower_bound(processes, pid, {}, &ProcessFacts::pid);
    return found != processes.end() && found->pid == pid ? &*found : nullptr;
  }

  Stacks stacks;
  std::vector<Group> groups;
};

}  // namespace stacksnap
