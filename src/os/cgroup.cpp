#include "os/cgroup.h"

#include "core/text.h"
#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

uint64_t stat_number(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    if (take_word(text) == key) return parse_number<uint64_t>(take_word(text)).value_or(0);
  }
  return 0;
}

}  // namespace

std::optional<Throttling> read_throttling(Pid pid) {
  const std::string memberships = read_file(proc_path(pid, "cgroup")).value_or("");
  std::string mount = "/sys/fs/cgroup";
  std::string path;
  for (std::string_view rest = memberships; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    take_until(line, ':');
    const std::string controllers(take_until(line, ':'));
    if (controllers.empty()) path = line;
    if ((',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    mount += "/cpu";
    path = line;
    break;
  }
  // One that is outside our own namespace cannot be reached.
  if (!path.starts_with('/') || path.starts_with("/..")) return std::nullopt;

  std::optional<Throttling> worst;
  for (;; path.resize(path.rfind('/'))) {
    const std::string stat = read_file(mount + path + "/cpu.stat").value_or("");
    const Throttling found{path.empty() ? "/" : clean_text(path), stat_number(stat, "nr_periods"),
                           stat_number(stat, "nr_throttled")};
    if (found.periods > 0 && (!worst || found.throttled > worst->throttled)) worst = found;
    if (path.size() <= 1) return worst;
  }
}

Duration read_memory_stall(Pid pid) {
  const std::string memberships = '\n' + read_file(proc_path(pid, "cgroup")).value_or("");
  const size_t at = memberships.find("\n0::/");
  std::string_view path =
      std::string_view(memberships).substr(std::min(at, memberships.size() - 1) + 1);
  path = take_until(path, '\n');
  if (at == std::string::npos || path.starts_with("0::/..")) return {};
  // "some avg10=0.00 avg60=0.00 avg300=0.00 total=4711", in microseconds.
  const std::string pressure =
      read_file("/sys/fs/cgroup" + std::string(path.substr(3)) + "/memory.pressure").value_or("");
  std::string_view line = pressure;
  line = take_until(line, '\n');
  return std::chrono::milliseconds(
      parse_number<int64_t>(line.substr(line.rfind('=') + 1)).value_or(0) / 1000);
}

std::optional<Throttling> ThrottleWatch::look(Pid pid, Duration now) {
  constexpr size_t kMostProcesses = 8;
  if (std::chrono::abs(now - since_) > std::chrono::milliseconds(500)) {
    since_ = now;
    asked_.clear();
  }
  if (asked_.size() == kMostProcesses || !asked_.insert(pid).second) return std::nullopt;
  return read_throttling(pid);
}

}  // namespace stacksnap
