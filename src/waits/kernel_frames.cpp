#include "waits/kernel_frames.h"

#include "core/text.h"
#include "os/fd.h"
#include "os/procfs.h"

namespace stacksnap {
namespace {

// "do_poll.constprop.0+0x2c/0x90" is do_poll. A bare number is no function.
std::string function_of(std::string_view symbol) {
  if (symbol.starts_with('0')) return {};
  return std::string(symbol.substr(0, symbol.find_first_of(".+")));
}

}  // namespace

std::vector<std::string> parse_kernel_stack(std::string_view text) {
  std::vector<std::string> frames;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    take_word(line);
    std::string name = function_of(take_word(line));
    if (!name.empty()) frames.push_back(std::move(name));
  }
  return frames;
}

std::string read_wchan(Pid pid, Tid tid) {
  return function_of(trim(read_file(task_path(pid, tid, "wchan")).value_or("")));
}

std::vector<std::string> read_kernel_frames(Pid pid, Tid tid) {
  auto frames = parse_kernel_stack(read_file(task_path(pid, tid, "stack")).value_or(""));
  if (!frames.empty()) return frames;
  std::string function = read_wchan(pid, tid);
  if (!function.empty()) frames.push_back(std::move(function));
  return frames;
}

}  // namespace stacksnap
