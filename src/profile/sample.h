// A named sample, as every output gets it.
#pragma once

#include "core/snapshot.h"
#include "core/tasks.h"
#include "profile/stacks.h"

namespace stacksnap {

// The reverse of state_name().
inline std::optional<State> state_named(std::string_view name) {
  for (const State state :
       {State::Running, State::Sleeping, State::Uninterruptible, State::Stopped}) {
    if (name == state_name(state)) return state;
  }
  return std::nullopt;
}

// What equal waits are for; it may be empty.
inline const std::string& awaited_name(const Wait& wait) {
  return wait.on.empty() ? wait.kernel_function : wait.on;
}

struct TaskFacts {
  const Runtime* runtime = nullptr;
  std::string creator;  // "main.serve (main.go:31)"
  Waited waited;
  Duration since{};  // these two are as in TaskGroup
  std::vector<Address> may_hold;

  bool operator==(const TaskFacts&) const = default;
};

// What a live or jsonl sample knows beside its stack. Its texts are clean (core/text.h).
struct SampleOrigin {
  Identity identity;
  State state = State::Running;
  std::optional<Wait> wait;  // `on` has the lock's name by now
  EndedCall ended_call;
  std::string request;  // as in Script
  bool complete = false;
  bool has_script = false;
  bool is_runtimes_own = false;   // it runs none of the program's code
  std::optional<TaskFacts> task;  // it stands for `count` tasks, and its tid is 0
  uint32_t recording = 0;         // which of those that were read, from 0

  bool operator==(const SampleOrigin&) const = default;
};

struct Sample {
  // Root frames, [incomplete], the frames, kernel frames, and what --why adds.
  StackId stack = kEmptyStack;
  uint64_t count = 1;

  // Null for folded text. Otherwise one for each thread in each round, with a count of 1, and
  // tasks. A thread's samples come in order, but a thread that is slow to stop lags behind the
  // others.
  const SampleOrigin* origin = nullptr;
  Round round;
  CpuTimes cpu;           // as last read, which may be some rounds ago
  bool idle = false;      // it waits for work; judged only for the outputs that ask
  bool in_base = false;   // of the profile that the rest is compared with
  bool repeats = false;   // its stack and origin are those of its thread's last sample
  bool queued = false;    // it is runnable, and most likely waits for a CPU; judged with `idle`
  StackId whole = stack;  // with the frames that --frames app leaves out
};

}  // namespace stacksnap
