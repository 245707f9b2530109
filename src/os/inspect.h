// Facts about a process that decide how it may be traced.
#pragma once

#include <csignal>
#include <string_view>

#include "core/ids.h"

namespace stacksnap {

// Whether the auxiliary vector is that of a 32-bit program.
bool is_32_bit(std::string_view auxv);

Address entry_point(std::string_view auxv);

// Whether the thread has started a check for leaks. That is done by a child which, unlike a forked
// one, sends no signal when it exits.
bool is_checking_for_leaks(Pid pid, Tid tid);

// Whether the executable is set-user-ID or set-group-ID, or has capabilities, and the process did
// not get those.
bool lost_privilege(Pid pid);

// If that cannot be read, it may have one.
bool has_seccomp_filter(Tid tid);

// Whether the thread's writes have been larger than a pipe takes whole, or it is in its first.
bool may_make_large_writes(Pid pid, Tid tid);

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

constexpr bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL ||
         signal == SIGFPE;
}

// Sets of signal_bit().
struct SignalState {
  uint64_t caught = 0;   // by a handler
  uint64_t ignored = 0;  // by choice or by default: untraced, these would not even wake it
  uint64_t due = 0;      // pending, and not blocked
};
SignalState signal_state(Tid tid);
inline bool catches(Tid tid, int signal) {
  return (signal_state(tid).caught & signal_bit(signal)) != 0;
}

// Whether it is PID 1 of its namespace, as a container's first process is.
bool is_init(Pid pid);

// The process that has thread `tid`; `tid` itself if that cannot be read.
Pid process_of(Tid tid);

// The thread that traces `tid`, or 0.
Tid tracer_of(Tid tid);

}  // namespace stacksnap
