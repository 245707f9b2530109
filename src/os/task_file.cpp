#include "os/task_file.h"

#include <unistd.h>

#include "os/procfs.h"

namespace stacksnap {

std::optional<std::string_view> TaskFile::read(Pid pid, Tid tid) {
  // Enough for `status` with a long list of groups.
  thread_local char text[32768];
  if (!file_) file_ = Fd::open(task_path(pid, tid, name_));
  if (!file_) return std::nullopt;
  const ssize_t length = pread(file_.get(), text, sizeof text, 0);
  if (length < 0 || !file_.keep(Fd::Need::Shortcut)) close();
  if (length < 0) return std::nullopt;
  return std::string_view(text, length);
}

}  // namespace stacksnap
