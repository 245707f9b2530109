// The file of --stats, which is opened before the run so that a wrong path costs nothing.
#pragma once

#include "app/output_file.h"

namespace stacksnap {

class StatsFile {
 public:
  // With no path, it writes nothing.
  explicit StatsFile(const std::string& path) {
    if (!path.empty()) file_.emplace(path);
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
