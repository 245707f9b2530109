#include "app/draft.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "core/ids.h"

namespace stacksnap {
namespace {

std::string fresh_name() {
  return fmt::format(".stacksnap-{}-{:x}", getpid(), Clock::now().time_since_epoch().count());
}

}  // namespace

Draft::Draft(FolderEntry target)
    : target_(std::move(target)), file_(target_.folder.open_in(".", O_RDWR | O_TMPFILE)) {
  if (file_ && access(file_.path().c_str(), F_OK) == 0) return;
  const std::string name = fresh_name();
  file_ = target_.folder.open_in(name, O_RDWR | O_CREAT | O_EXCL);
  if (file_) name_ = name;
}

Draft::~Draft() {
  if (!name_.empty()) unlinkat(target_.folder.get(), name_.c_str(), 0);
}

bool Draft::publish() {
  const int folder = target_.folder.get();
  // A link cannot replace a file, so it takes a rename as well.
  if (name_.empty()) {
    const std::string name = fresh_name();
    if (linkat(AT_FDCWD, file_.path().c_str(), folder, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    name_ = name;
  }
  if (renameat(folder, name_.c_str(), folder, target_.name.c_str()) != 0) return false;
  name_.clear();
  return true;
}

}  // namespace stacksnap
