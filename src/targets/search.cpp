#include "targets/search.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "os/background.h"
#include "os/front.h"
#include "os/procfs.h"
#include "targets/selection.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

bool has_name(const Plan& plan, Pid pid, const Stat& stat) {
  const auto matches = [&](const std::string& text) {
    return std::ranges::any_of(plan.process_names,
                               [&](const Pattern& name) { return name.matches(text); });
  };
  return !plan.process_names.empty() &&
         (matches(stat.name) || matches(read_command(stat.dead() ? live_thread(pid) : pid)));
}

// Until its exec, a command that our shell starts has the shell's command line, with our pattern
// in it, and may not have its pipes yet.
bool is_copy_of_ancestor(Pid pid, const Stat& stat, const std::set<Pid>& ancestors) {
  return (stat.flags & Stat::kForkedWithoutExec) != 0 && ancestors.contains(stat.parent) &&
         read_command(pid) == read_command(stat.parent);
}

}  // namespace

Search::Look Search::look(const Plan& plan, const std::set<Pid>& settled) {
  const Time began = Clock::now();
  std::set<Pid> members;
  for (const Cgroup& cgroup : plan.cgroups) members.merge(processes_in(cgroup));
  const std::string our_name = read_stat(Front::pid(), Front::pid()).value_or(Stat()).name;
  const std::set<Pid> ancestors = our_ancestors();
  const std::vector<Pid> all = list_ids("/proc");

  Look look;
  for (const Pid pid : all) {
    if (settled.contains(pid)) {
      look.settled.insert(pid);
      continue;
    }
    // One that does not match is asked again next time, since an exec or a title changes its name.
    const bool is_member = members.contains(pid);
    const auto stat = is_member || !plan.process_names.empty() ? read_stat(pid, pid) : std::nullopt;
    if (!stat) continue;
    if (is_kernel_thread(*stat) || ancestors.contains(pid)) {
      look.settled.insert(pid);
    } else if (stat->name != our_name && stat->name != kSamplerName &&
               (is_member ||
                (has_name(plan, pid, *stat) && !is_copy_of_ancestor(pid, *stat, ancestors)))) {
      look.settled.insert(pid);
      look.found.push_back(pid);
    }
  }
  if (!look.found.empty()) {
    const std::set<Pid> ours = joined_to_us(all);
    std::erase_if(look.found, [&](Pid pid) { return ours.contains(pid); });
  }
  // On a machine with many processes, looking takes no more than a small share of a CPU.
  look.next_due = Clock::now() + std::clamp<Duration>(30 * (Clock::now() - began), 100ms, 2s);
  return look;
}

std::optional<Pid> Search::next() {
  if (awaited_ && is_done(job_)) {
    found_.assign(job_.get().found.begin(), job_.get().found.end());
    awaited_ = false;
    ++looks_;
  }
  if (!found_.empty()) {
    const Pid pid = found_.front();
    found_.pop_front();
    return pid;
  }
  if (!awaited_ && (looks_ == 0 || Clock::now() >= job_.get().next_due)) {
    job_ = run_in_background([plan = plan_, before = job_]() mutable {
      // Or each look would keep all the earlier ones.
      const auto last = std::move(before);
      return look(plan, last.valid() ? last.get().settled : std::set<Pid>());
    });
    awaited_ = true;
  }
  return std::nullopt;
}

std::string describe_search(const Plan& plan) {
  std::string text;
  for (const Pattern& name : plan.process_names) {
    text += fmt::format("{}matches '{}'", text.empty() ? "" : " or ", name.source());
  }
  for (const Cgroup& cgroup : plan.cgroups) {
    text += fmt::format("{}is in cgroup {}", text.empty() ? "" : " or ", cgroup.path);
  }
  return text;
}

}  // namespace stacksnap
