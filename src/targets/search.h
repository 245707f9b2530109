// Finds the processes that --name and --cgroup ask for, over and over, on errands.
#pragma once

#include <deque>
#include <future>
#include <set>

#include "targets/plan.h"

namespace stacksnap {

class Search {
 public:
  explicit Search(const Plan& plan) : plan_(plan) {}

  // Never waits. It gives each process once, and never us, our pipeline or our ancestors.
  std::optional<Pid> next();
  // Whether all that were there at the start have been given.
  bool has_caught_up() const { return looks_ > 0 && found_.empty(); }

 private:
  struct Look {
    std::set<Pid> settled;  // given, or never to be
    std::vector<Pid> found;
    Time next_due;
  };

  static Look look(const Plan& plan, const std::set<Pid>& settled);

  const Plan& plan_;
  std::shared_future<Look> job_;
  bool awaited_ = false;
  uint64_t looks_ = 0;
  std::deque<Pid> found_;
};

// "matches 'nginx' or is in cgroup /web"
std::string describe_search(const Plan& plan);

}  // namespace stacksnap
