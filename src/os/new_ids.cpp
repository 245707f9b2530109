#include "os/new_ids.h"

#include <algorithm>
#include <iterator>

#include "core/text.h"
#include "os/procfs.h"

namespace stacksnap {

void NewIds::skip() {
  last_ = loadavg_.last_id();
  if (last_) return;
  listed_ = list_ids("/proc");
  std::ranges::sort(listed_);
}

std::vector<Tid> NewIds::take() {
  const std::optional<Tid> before = last_;
  const std::vector<Pid> listed_before = std::move(listed_);
  skip();
  std::vector<Tid> ids;
  if (!before || !last_) {
    std::ranges::set_difference(listed_, listed_before, std::back_inserter(ids));
    return ids;
  }
  Tid id = *before;
  if (*last_ < id) {
    const std::string limit = read_file("/proc/sys/kernel/pid_max").value_or("");
    for (const Tid end = parse_number<Tid>(trim(limit)).value_or(0); ++id < end;) ids.push_back(id);
    constexpr Tid kFirstAfterWrap = 300;  // RESERVED_PIDS: it starts again from here
    id = kFirstAfterWrap - 1;
  }
  while (id < *last_) ids.push_back(++id);
  return ids;
}

}  // namespace stacksnap
