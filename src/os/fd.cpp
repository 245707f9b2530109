#include "os/fd.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>

namespace stacksnap {
namespace {

// Left for the outputs, and for files that are opened, read and closed.
constexpr long kReserved = 28;
constexpr rlim_t kMostDescriptors = 1 << 16;

std::atomic<long> budget = 256;
std::atomic<long> kept_count = 0;

}  // namespace

Fd::~Fd() {
  if (number_ < 0) return;
  const int saved = errno;
  close(number_);
  errno = saved;
  if (kept_) --kept_count;
}

Fd Fd::open(const std::string& path, int flags, int mode) {
  return Fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
}

Fd Fd::open_in(const std::string& name, int flags, int mode) const {
  return Fd(openat(number_, name.c_str(), flags | O_CLOEXEC, mode));
}

bool Fd::keep(Need need) {
  if (kept_ || number_ < 0) return kept_;
  const long limit = need == Need::Handle ? budget.load() : std::max(budget / 4, budget - 512);
  kept_ = ++kept_count <= limit;
  if (!kept_) --kept_count;
  return kept_;
}

size_t Fd::read_at(uint64_t offset, std::span<uint8_t> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t got =
        pread(number_, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const auto most = static_cast<long>(std::min<rlim_t>(limit.rlim_cur, kMostDescriptors));
  budget = most - kReserved;
  // Once there are threads, each growth of the table of descriptors takes the kernel some 10 ms,
  // which a target might have to wait for. So it gets its full size now.
  const Fd root = Fd::open("/", O_PATH);
  const Fd last(fcntl(root.get(), F_DUPFD_CLOEXEC, most - 1));
}

std::optional<std::string> read_file(const std::string& path, size_t most_bytes) {
  const Fd file = Fd::open(path);
  if (!file) return std::nullopt;
  std::string text;
  char chunk[8192];
  while (true) {
    const ssize_t got = read(file.get(), chunk, sizeof chunk);
    if (got < 0) return std::nullopt;
    if (got == 0) return text;
    if (text.append(chunk, got).size() > most_bytes) {
      errno = EFBIG;
      return std::nullopt;
    }
  }
}

std::optional<std::string> read_link(const std::string& path, int directory) {
  char target[PATH_MAX];
  const ssize_t length = readlinkat(directory, path.c_str(), target, sizeof target);
  if (length < 0) return std::nullopt;
  return std::string(target, length);
}

}  // namespace stacksnap
