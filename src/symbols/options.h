// What the user asked of naming, and what naming has to tell the user.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace stacksnap {

struct SymbolOptions {
  bool inlines = false;
  bool lines = false;
  bool table_lines = false;  // only where a runtime's own table has them, which is cheap
  std::vector<std::string> debug_dirs;
  bool debuginfod = false;
};

// Lines for the summary: each once, and only so many, however many processes pass.
class Notes {
 public:
  explicit Notes(size_t limit) : limit_(limit) {}

  void add(const std::string& line) {
    if (lines_.size() < limit_ && std::find(lines_.begin(), lines_.end(), line) == lines_.end()) {
      lines_.push_back(line);
    }
  }
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  size_t limit_;
  std::vector<std::string> lines_;
};

}  // namespace stacksnap
