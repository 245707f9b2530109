#include "trace/rewinder.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "os/inspect.h"
#include "os/ptrace.h"
#include "os/stopped_call.h"

namespace stacksnap {
namespace {

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }

Address sp_of(const arch::RawRegisters& raw) {
  return arch::registers_at_stop(raw).get(arch::kSp).value_or(0);
}

// Whether it is a short read of an endless source, as far as that shows without the first argument.
// Such a read gives way only between pages.
[[maybe_unused]] bool looks_cut(Tid tid, const arch::FinishedCall& finished) {
  constexpr uint64_t kPage = 4096;
  const auto got = static_cast<uint64_t>(finished.result);
  const auto& args = finished.call.args;
  if (finished.call.number == SYS_getrandom) return got < args[1];
  return finished.call.number == SYS_read && got < args[2] && got % kPage == 0 &&
         may_read_endless_device(tid);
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
  constexpr uint64_t kInternal = bit_of(32) | bit_of(33);
  if (!watched) return (caught_signals(tid) & ~kInternal) != 0;
  if (lost_track_) return true;
  const auto call = std::ranges::find(interrupted_, sp, &Interrupted::sp);
  if (call == interrupted_.end()) return false;
  if (result == -EINTR || result == call->result) return true;
  interrupted_.erase(call);  // a result that the handler could not have left: it has returned
  return false;
}

Remedy Rewinder::repair(Tid tid, arch::RawRegisters raw, arch::FinishedCall finished, Repair repair,
                        const ProcessMemory& memory, bool watched) {
  if constexpr (arch::kStopHidesCall) {
    const bool doubtful = handler_may_be_back(tid, sp_of(raw), finished.result, watched);
    // A short read is repaired only on an endless device, which vouches for the first argument.
    const bool vouched = finished.result > 0 && finished.call.number != SYS_getrandom;
    const bool may_be_cut = finished.result > 0 || finished.result == -EINTR;
    if (!may_be_cut) return Remedy::None;
    const auto first = doubtful && !vouched ? std::nullopt : first_argument(tid, finished);
    if (!first) {
      cut_a_read_ = cut_a_read_ || (repair == Repair::Any && looks_cut(tid, finished));
      return Remedy::None;
    }
    finished.call.args[0] = *first;
  }

  const Remedy remedy = remedy_for(tid, finished, repair, memory);
  if (remedy == Remedy::None) return remedy;
  const arch::RawRegisters from = raw;
  const bool replay = remedy == Remedy::Replay;
  arch::restart_call(raw, finished.call,
                     replay ? arch::Restart::Always : arch::Restart::UnlessHandled);
  if (!ptrace::set_registers(tid, raw)) return Remedy::None;
  if (arch::kStopHidesCall && !replay) last_ = std::make_unique<Rewind>(Rewind{from, raw});
  return remedy;
}

}  // namespace stacksnap
