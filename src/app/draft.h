// A file that is being written, and takes the place of an earlier one only when it is told to.
#pragma once

#include <string>

#include "os/fd.h"

namespace stacksnap {

// A name in a folder that is held open, so that no later change to a path can move it.
struct FolderEntry {
  Fd folder;
  std::string name;
};

// Where the file system allows, it has no name meanwhile, so that even SIGKILL leaves nothing.
class Draft {
 public:
  // If fd() is then negative, errno says why.
  explicit Draft(FolderEntry target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  int fd() const { return file_.get(); }

  // Gives it the target's name; it stays open for more. On failure, errno says why.
  bool publish();

 private:
  FolderEntry target_;
  std::string name_;  // the temporary one, while it has one
  Fd file_;
};

}  // namespace stacksnap
