// A file that is being written, and takes the place of an earlier one only when it is told to.
#pragma once

#include <string>

#include "os/fd.h"

namespace stacksnap {

// Where the file system allows, it has no name meanwhile, so that even SIGKILL leaves nothing.
class Draft {
 public:
  // `target` is no symbolic link. If fd() is then negative, errno says why.
  explicit Draft(std::string target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  int fd() const { return file_.get(); }

  // Gives it the target's name; it stays open for more. On failure, errno says why.
  bool publish();

 private:
  std::string fresh_name() const;

  std::string target_;
  std::string name_;  // the temporary one, while it has one
  Fd file_;
};

// With its last slash: "./" for a bare name.
std::string folder_of(const std::string& path);

}  // namespace stacksnap
