#include "stops/restart.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cerrno>

#include "os/descriptor.h"
#include "os/inspect.h"
#include "stops/transfer.h"

namespace stacksnap {
namespace {

// Newer than some headers, and the same on every architecture.
constexpr long kEpollPwait2 = 441;

enum class Timeout { None, Possible };

// tcdrain, and what starts with it.
bool drains_terminal(const Call& call) {
  const auto request = static_cast<uint32_t>(call.args[1]);
  return (request == TCSBRK && call.args[2] != 0) || request == TCSETSW || request == TCSETSF;
}

// The calls that fail with EINTR at a stop, have then done nothing, and can be made again. Not
// close, nor connect, which is left to the Finisher.
std::optional<Timeout> restartable(const Call& call) {
  const auto timed_if = [](bool timed) { return timed ? Timeout::Possible : Timeout::None; };
  switch (call.number) {
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
      return timed_if(static_cast<int>(call.args[3]) >= 0);
    case kEpollPwait2:
    case SYS_semtimedop:
      return timed_if(call.args[3] != 0);
    case SYS_rt_sigtimedwait:
      return timed_if(call.args[2] != 0);
    case SYS_semop:
      return Timeout::None;
    case SYS_io_getevents:
      return timed_if(call.args[4] != 0);
    case kIoUringEnter: {
      constexpr uint64_t kExtendedArguments = 8;  // the only way to pass a timeout
      return timed_if((call.args[3] & kExtendedArguments) != 0);
    }
    case SYS_ioctl:
      return drains_terminal(call) ? std::optional(Timeout::None) : std::nullopt;
    // These fail only under SO_RCVTIMEO or SO_SNDTIMEO.
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
      return Timeout::Possible;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool may_be_cut(const arch::FinishedCall& finished) {
  return finished.result > 0 || finished.result == -EINTR ||
         (finished.result == 0 && finished.call.number == kIoUringEnter);
}

bool is_unsafe_to_wake(Tid tid, const Call& call) {
  const auto medium = [&] { return medium_of(tid, static_cast<int>(call.args[0])); };
  switch (call.number) {
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_futex:
      return has_seccomp_filter(tid);
    // The timeout of a socket or a terminal does not show.
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
      return medium() != Medium::Pipe;
    case SYS_ioctl:
      return !drains_terminal(call);
    case SYS_connect:
    case SYS_io_getevents:
    case SYS_io_pgetevents:
    case kIoUringEnter:
      return true;
    default:
      return restartable(call) == Timeout::Possible;
  }
}

bool is_short_endless_read(Tid tid, const arch::FinishedCall& finished,
                           const ProcessMemory& memory) {
  if (finished.result <= 0) return false;
  const auto got = static_cast<uint64_t>(finished.result);
  const auto& args = finished.call.args;
  if (finished.call.number == SYS_getrandom) return got < args[1];

  // The devices give way only between pages, or blocks of that order. Most short reads are of
  // sockets, and are told apart here without a look at the descriptor.
  constexpr uint64_t kBlock = 64;
  if (got % kBlock != 0) return false;
  const auto endless = [&] { return is_endless_device(tid, static_cast<int>(args[0])); };
  switch (finished.call.number) {
    case SYS_read:
    case SYS_pread64:
      return got < args[2] && endless();
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
      return endless() && got < total_size(read_pieces(memory, args[1], args[2]));
    default:
      return false;
  }
}

Remedy remedy_for(Tid tid, const arch::FinishedCall& finished, Repair repair,
                  const ProcessMemory& memory) {
  if (repair == Repair::None) return Remedy::None;
  if (finished.result == -EINTR) {
    // Before Linux 6.11, tmpfs undoes all that it had done.
    if (finished.call.number == SYS_fallocate) return Remedy::Replay;
    const auto timeout = restartable(finished.call);
    const bool safe = timeout && (repair == Repair::Any || timeout == Timeout::None);
    return safe ? Remedy::Restart : Remedy::None;
  }
  const bool cut = repair == Repair::Any && is_short_endless_read(tid, finished, memory);
  return cut ? Remedy::Replay : Remedy::None;
}

}  // namespace stacksnap
