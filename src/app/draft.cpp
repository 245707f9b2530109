#include "app/draft.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "core/ids.h"

namespace stacksnap {
namespace {

std::string link_to(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

Draft::Draft(std::string target)
    : target_(std::move(target)), file_(Fd::open(folder_of(target_), O_RDWR | O_TMPFILE)) {
  if (file_ && access(link_to(file_).c_str(), F_OK) == 0) return;
  const std::string name = fresh_name();
  file_ = Fd::open(name, O_RDWR | O_CREAT | O_EXCL);
  if (file_) name_ = name;
}

Draft::~Draft() {
  if (!name_.empty()) unlink(name_.c_str());
}

bool Draft::publish() {
  // A link cannot replace a file, so it takes a rename as well.
  if (name_.empty()) {
    const std::string name = fresh_name();
    if (linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    name_ = name;
  }
  if (rename(name_.c_str(), target_.c_str()) != 0) return false;
  name_.clear();
  return true;
}

std::string Draft::fresh_name() const {
  return fmt::format("{}.stacksnap-{}-{:x}", folder_of(target_), getpid(),
                     Clock::now().time_since_epoch().count());
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "./" : path.substr(0, slash + 1);
}

}  // namespace stacksnap
