#include "stops/rewinder.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "os/inspect.h"
#include "os/ptrace.h"
#include "os/stopped_call.h"

namespace stacksnap {
namespace {

Address sp_of(const arch::RawRegisters& raw) {
  return arch::registers_at_stop(raw).get(arch::kSp).value_or(0);
}

}  // namespace

std::optional<uint64_t> Rewinder::first_argument(Tid tid, const arch::FinishedCall& finished) {
  if (const auto first = hidden_first_argument(tid, finished)) return first;
  if (finished.call.number != SYS_epoll_pwait || finished.result != -EINTR || epoll_unclear_) {
    return std::nullopt;
  }
  const auto only = only_epoll_descriptor(tid);
  epoll_unclear_ = !only;
  return only;
}

void Rewinder::before_signal(Tid tid, int signal) {
  if constexpr (!arch::kStopHidesCall) return;
  auto raw = ptrace::registers(tid);
  auto finished = raw ? call_at_stop(tid, *raw) : std::nullopt;
  if (!finished || !catches(tid, signal)) return;

  if (const auto last = std::move(last_); last && std::memcmp(&last->to, &*raw, sizeof *raw) == 0) {
    ptrace::set_registers(tid, last->from);
  }
  const Address sp = sp_of(*raw);
  std::erase_if(interrupted_, [&](const Interrupted& call) { return call.sp == sp; });
  constexpr size_t kMostPlaces = 64;
  lost_track_ = lost_track_ || interrupted_.size() == kMostPlaces;
  if (!lost_track_) interrupted_.push_back({sp, finished->result});
}

bool Rewinder::handler_may_be_back(Tid tid, Address sp, int64_t result, bool watched) {
  // glibc catches these in every threaded program, for pthread_cancel and setuid alone.
  constexpr uint64_t kInternal = signal_bit(32) | signal_bit(33);
  if (!watched) return (signal_state(tid).caught & ~kInternal) != 0;
  if (lost_track_) return true;
  const auto call = std::ranges::find(interrupted_, sp, &Interrupted::sp);
  if (call == interrupted_.end()) return false;
  if (result == -EINTR || result == call->result) return true;
  interrupted_.erase(call);  // a result that the handler could not have left: it has returned
  return false;
}

bool Rewinder::reveal(Tid tid, const arch::RawRegisters& raw, arch::FinishedCall& finished,
                      bool watched) {
  if constexpr (!arch::kStopHidesCall) return true;
  const bool doubtful = handler_may_be_back(tid, sp_of(raw), finished.result, watched);
  if (!may_be_cut(finished)) return false;
  // A short read is made again only on an endless device, which vouches for the first argument.
  const long number = finished.call.number;
  const bool vouched = finished.result > 0 && (number == SYS_read || number == SYS_pread64 ||
                                               number == SYS_readv || number == SYS_preadv);
  const auto first = doubtful && !vouched ? std::nullopt : first_argument(tid, finished);
  if (first) finished.call.args[0] = *first;
  return first.has_value();
}

bool Rewinder::rewind(Tid tid, const arch::RawRegisters& raw, const Call& call, Remedy remedy) {
  arch::RawRegisters rewound = raw;
  const bool replay = remedy == Remedy::Replay;
  arch::restart_call(rewound, call, replay ? arch::Restart::Always : arch::Restart::UnlessHandled);
  if (!ptrace::set_registers(tid, rewound)) return false;
  if (arch::kStopHidesCall && !replay) last_ = std::make_unique<Rewind>(Rewind{raw, rewound});
  return true;
}

}  // namespace stacksnap
