#include "waits/kernel_frames.h"

#include <algorithm>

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

KernelSymbols::KernelSymbols(std::string_view kallsyms) {
  while (!kallsyms.empty()) {
    std::string_view line = take_until(kallsyms, '\n');
    const Address start = parse_number<Address>(take_word(line), 16).value_or(0);
    if (start == 0 || take_word(line).find_first_of("tTwW") != 0) continue;
    starts_.emplace_back(start, names_.size());
    names_ += function_of(take_word(line)) + '\0';
  }
  std::ranges::sort(starts_);
}

std::vector<std::string> KernelSymbols::name(const std::vector<Address>& addresses) const {
  std::vector<std::string> frames;
  for (const Address& address : addresses) {
    const CodeAddress code{address, &address != addresses.data()};
    const auto after = std::ranges::upper_bound(starts_, std::pair(code.inside(), SIZE_MAX));
    if (after != starts_.begin()) frames.emplace_back(&names_[after[-1].second]);
  }
  return frames;
}

}  // namespace stacksnap
