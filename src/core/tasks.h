// What waits without a thread of its own, such as a goroutine or a coroutine.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "core/script.h"
#include "core/wait.h"

namespace stacksnap {

// Lower bounds for the shortest and the longest wait in a group; 0 where none is known.
struct Waited {
  Duration least{};
  Duration most{};

  void add(const Waited& more) { *this = {std::min(least, more.least), std::max(most, more.most)}; }
  bool operator==(const Waited&) const = default;
};

// Tasks that are all at the same place. They have a script, or frames of compiled code.
struct TaskGroup {
  Script script;
  uint64_t count = 0;
  std::vector<CodeAddress> frames;  // innermost first
  bool complete = true;
  std::string state;    // in the runtime's own words: "chan send"
  bool runs = false;    // or could, if it had a thread
  Address creator = 0;  // the return address of the call that started them
  Waited waited;

  // Only for a survey.
  std::vector<uint64_t> ids;      // one for each, which changes when it runs
  Address lock = 0;               // that they wait for
  std::vector<Address> may_hold;  // locks that others wait for, and that one of these refers to
  int descriptor = -1;            // that one of them waits on
  // From the wait stage.
  Duration since{};  // a Unix time at which one of them was there already
  std::optional<Wait> on_descriptor;
};

struct TaskList {
  std::vector<TaskGroup> groups;
  uint64_t weight = 1;  // one in so many was read, and the counts are that many times as large
  std::string trouble;  // why there are some that cannot be read
};

struct TaskOrder {
  size_t most = SIZE_MAX;  // to read; of more, every so-manieth is
  uint64_t offset = 0;     // which of those
  bool on_threads_too = false;
  bool for_survey = false;

  uint64_t weight(size_t count) const { return count <= most ? 1 : (count - 1) / most + 1; }
};

// It takes the longer the more there are, so it is not for the tracer.
using TaskReader = std::function<TaskList(const TaskOrder&)>;

}  // namespace stacksnap
