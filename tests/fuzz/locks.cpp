// The kernel's list of file locks, and the bytes that a target keeps beside a futex.
#include <cstdlib>
#include <cstring>

#include "waits/file_locks.h"
#include "waits/pthread_locks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stacksnap;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  device_of_mount(text, 31);
  const auto locks = parse_file_locks(text);
  if (!locks.empty()) excludes(locks.front(), locks.back());

  struct {
    Call call;
    FutexWords words;
  } futex{};
  if (size < sizeof futex) return 0;
  std::memcpy(&futex, data, sizeof futex);
  const auto lock = recognise_pthread_lock(futex.call, futex.words);
  if (lock && lock->owner < 0) std::abort();
  return 0;
}
