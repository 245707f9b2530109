// What the tracer tells the user as it happens: each thing once, and not without end.
#pragma once

#include <functional>
#include <string>
#include <unordered_set>

namespace stacksnap {

class Warnings {
 public:
  explicit Warnings(std::function<void(std::string)> deliver) : deliver_(std::move(deliver)) {}

  void add(std::string text) {
    constexpr size_t kMost = 100;
    if (given_.size() < kMost && given_.insert(text).second) deliver_(std::move(text));
  }

 private:
  std::function<void(std::string)> deliver_;
  std::unordered_set<std::string> given_;
};

}  // namespace stacksnap
