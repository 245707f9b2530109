// Fetching debug files from the servers in DEBUGINFOD_URLS.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "symbols/options.h"

namespace stacksnap {

// Runs debuginfod-find, which works from a static build too, keeps libcurl out of a process that
// may be root, and can be ended when it takes too long.
class Debuginfod {
 public:
  // A download ends early once another thread sets `cancelled`.
  Debuginfod(Notes& warnings, const std::atomic<bool>& cancelled);

  // The path of the file, in the client's cache.
  std::optional<std::string> fetch(const std::string& build_id);

 private:
  void give_up(const std::string& why);

  Notes& warnings_;
  const std::atomic<bool>& cancelled_;
  bool usable_ = true;
};

}  // namespace stacksnap
