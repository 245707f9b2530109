#include "os/kernel.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "core/text.h"

namespace stacksnap {

KernelRelease parse_release(std::string_view text) {
  const auto number = [&] {
    const std::string_view part = take_until(text, '.');
    return parse_number<int>(part.substr(0, part.find_first_not_of("0123456789"))).value_or(0);
  };
  return {number(), number()};
}

KernelRelease kernel_release() {
  static const KernelRelease release = [] {
    utsname names{};
    uname(&names);
    return parse_release(names.release);
  }();
  return release;
}

bool is_kernel_worker(uint64_t flags, KernelRelease release) {
  // Before there were such workers, these bits marked ordinary threads: the first, a vCPU.
  constexpr uint64_t kIoWorker = 0x10;
  constexpr uint64_t kUserWorker = 0x4000;
  return ((flags & kIoWorker) != 0 && release >= KernelRelease{5, 12}) ||
         ((flags & kUserWorker) != 0 && release >= KernelRelease{6, 4});
}

bool can_peek() {
  static const bool shown = access("/proc/self/syscall", F_OK) == 0 || errno != ENOENT;
  return shown;
}

}  // namespace stacksnap
