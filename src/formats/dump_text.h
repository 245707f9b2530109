// The phrases that a dump is made of: a stack, a wait, and a group of threads.
#pragma once

#include <map>
#include <span>
#include <string>

#include "core/frame.h"
#include "core/snapshot.h"
#include "formats/wording.h"

namespace stacksnap {

// Terminal colours, or none.
class Palette {
 public:
  explicit Palette(bool on) : on_(on) {}

  std::string bold(const std::string& text) const { return paint("1", text); }
  std::string faint(const std::string& text) const { return paint("2", text); }
  std::string alarm(const std::string& text) const { return paint("1;31", text); }
  std::string busy(const std::string& text) const { return paint("32", text); }
  std::string blocked(const std::string& text) const { return paint("33", text); }

 private:
  std::string paint(const char* code, const std::string& text) const {
    return on_ && !text.empty() ? "\033[" + (code + ('m' + text)) + "\033[0m" : text;
  }

  bool on_;
};

// A line for each frame, innermost first. Deep recursion is shown once.
std::string stack_text(std::span<const Frame* const> frames, bool complete, const Palette& palette);

// `Thread 4121 "teller"`, or `48 threads "worker-*" (4130-4177)`.
std::string threads_text(const std::map<Tid, std::string>& names);

// `Process 4120: nginx -g daemon off;`, or `Processes 4121-4124: "nginx: worker process"`.
std::string processes_text(const std::map<Pid, std::string>& titles);

// Indented lines that have each kind of name once: `"VM Thread", 8 "GC Thread#*"`.
std::string name_list(const std::map<Tid, std::string>& names);

// What is awaited and who has it: `mutex bank::vault held by 4122 "guard"`. It may be empty.
// A holder outside process `viewer` is said to be.
std::string awaited_text(const Wait& wait, Pid viewer, std::string_view before_holder = " ");

// "sleeping in read, on pipe".
std::string activity_text(State state, const std::optional<Wait>& wait, Pid viewer);

}  // namespace stacksnap
