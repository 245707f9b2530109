// File descriptors, and the budget for those that are kept open only to save time.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace stacksnap {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept
      : number_(std::exchange(other.number_, -1)), kept_(std::exchange(other.kept_, false)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    std::swap(kept_, other.kept_);
    return *this;
  }
  ~Fd();

  // Close-on-exec. On failure the result is empty, and errno says why.
  static Fd open(const std::string& path, int flags = O_RDONLY, int mode = 0666);
  // The same for a name in this directory.
  Fd open_in(const std::string& name, int flags, int mode = 0666) const;

  // How dearly a descriptor is wanted. A shortcut gets only a part of the budget.
  enum class Need { Shortcut, Handle };

  // Charges it to the budget until it is closed. If that is refused, the caller must close it
  // soon, and open the file again when it is next needed.
  [[nodiscard]] bool keep(Need need);

  // Reads until `into` is full, or the file ends or fails. Returns how much was read.
  size_t read_at(uint64_t offset, std::span<uint8_t> into) const;

  // A path that leads to this very file, whatever has become of its name.
  std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
  bool kept_ = false;
};

// Raises the soft limit on descriptors to the hard one, and sizes the budget to fit. Call it before
// any thread is started.
void raise_descriptor_limit();

// As much of a table in /proc as the kernel writes in about a millisecond.
constexpr size_t kQuickRead = 192 << 10;

// On failure, errno says why: EFBIG if it has more than `most_bytes`.
std::optional<std::string> read_file(const std::string& path, size_t most_bytes = SIZE_MAX);
std::optional<std::string> read_link(const std::string& path, int directory = AT_FDCWD);

}  // namespace stacksnap
