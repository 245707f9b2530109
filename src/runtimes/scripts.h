// What the readers of scripts share.
#pragma once

#include "core/runtime.h"

namespace stacksnap {

// For new functions in one snapshot, while others may be waiting for the tracer.
inline Time reading_deadline(const RuntimeOptions& options) {
  return options.hurried ? Clock::now() + std::chrono::milliseconds(2) : Time::max();
}

// The end of a path that is the same wherever the program is installed: "src/Pricing.php".
std::string short_source(std::string_view path);

// One whose frames have their line as their offset. With no file, it is built into its runtime.
std::shared_ptr<const ScriptFunction> function_by_lines(const Runtime& language, std::string name,
                                                        std::string file = {}, int first_line = 0);

// Up to the first zero among `most` bytes.
std::string c_string(const Memory& memory, Address address, size_t most);

std::string utf8_of(std::u16string_view units);

// For a version that we do not know.
class Unreadable final : public RuntimeReader {
 public:
  explicit Unreadable(std::string why) : why_(std::move(why)) {}

  std::string trouble() const override { return why_; }
  void read_still(Tid /*id*/, Snapshot& /*copy*/) override {}
  bool read_rest(Snapshot& /*copy*/, bool /*held*/) override { return true; }

 private:
  std::string why_;
};

// Numbers of which one is the id of a pthread_t's thread in its own PID namespace, and no other is
// any thread's.
std::vector<Tid> ids_of_pthread(const Memory& memory, Address pthread);

}  // namespace stacksnap
