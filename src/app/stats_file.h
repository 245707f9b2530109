// The file of --stats, which is opened before the run so that a wrong path costs nothing.
#pragma once

#include "app/outputs.h"

namespace stacksnap {

class StatsFile {
 public:
  // With no path, it writes nothing.
  StatsFile(const std::string& path, const Outputs& outputs) {
    if (path.empty()) return;
    file_.emplace(path);
    // A stream just gets it after the profile.
    if (path != "-" && (!path.starts_with("/dev/") || path.starts_with("/dev/shm/")))
      outputs.require_apart(*file_, path);
  }

  void write(std::string_view json) {
    if (!file_) return;
    file_->write(json);
    file_->drain();
    file_->publish();
  }

 private:
  std::optional<OutputFile> file_;
};

}  // namespace stacksnap
