// What the tracer tells the user as it happens: each thing once, and not without end.
#pragma once

#include <functional>
#include <string>
#include <unordered_set>

namespace stacksnap {

class Warnings {
 public:
  explicit Warnings(std::function<void(std::string)> deliver) : deliver_(std::move(deliver)) {}

  void add(std::string text) { give(ordinary_, std::move(text)); }
  // Of harm to a target. However many others there have been, these have room.
  void add_grave(std::string text) { give(grave_, std::move(text)); }

 private:
  void give(std::unordered_set<std::string>& given, std::string text) {
    constexpr size_t kMost = 100;
    if (given.size() < kMost && given.insert(text).second) deliver_(std::move(text));
  }

  std::function<void(std::string)> deliver_;
  std::unordered_set<std::string> ordinary_;
  std::unordered_set<std::string> grave_;
};

}  // namespace stacksnap
