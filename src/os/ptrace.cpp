#include "os/ptrace.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <utility>
#include <vector>

#include "os/kernel.h"

namespace stacksnap {
namespace {

// Some versions of gVisor report every stop as a death by a signal that does not exist.
bool is_garbled_stop(const siginfo_t& info) {
  return info.si_code == CLD_KILLED && info.si_status == 0x7f;
}

// Works out the true status. False if the thread has been killed meanwhile.
bool ungarble(siginfo_t& info) {
  siginfo_t stop{};
  if (::ptrace(PTRACE_GETSIGINFO, info.si_pid, nullptr, &stop) != 0) return false;
  info.si_status = stop.si_code > SI_KERNEL ? stop.si_code : stop.si_signo;
  info.si_code = CLD_TRAPPED;
  // There a group-stop would still be reported after PTRACE_LISTEN.
  if (info.si_status >> 8 == PTRACE_EVENT_STOP && stop.si_signo != SIGTRAP)
    take_report(info.si_pid);
  return true;
}

bool is_exit(const siginfo_t& info) {
  if (is_garbled_stop(info)) return false;
  return info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
}

Tid event_message(Tid tid) {
  unsigned long message = 0;
  ::ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &message);
  return static_cast<Tid>(message);
}

Event decode(const siginfo_t& info) {
  using enum Event::Kind;
  const Tid tid = info.si_pid;
  if (is_exit(info)) return {Gone, tid};
  const int signal = info.si_status & 0xff;
  switch (info.si_status >> 8) {
    case PTRACE_EVENT_STOP:
      return {signal == SIGTRAP ? Trap : GroupStop, tid};
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
      return {Birth, tid, 0, event_message(tid)};
    case PTRACE_EVENT_EXEC: {
      // Until this report is taken, the kernel refuses requests for a thread whose id has changed.
      take_report(tid);
      return {Exec, tid, 0, event_message(tid)};
    }
    case PTRACE_EVENT_EXIT: {
      const int status = event_message(tid);
      return {Exiting, tid, 0, 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    }
    default:
      return signal == (SIGTRAP | 0x80) ? Event{Call, tid} : Event{Signal, tid, signal};
  }
}

// Never PTRACE_O_EXITKILL: the target must outlive us. TRACESYSGOOD keeps a stop at a call from
// turning into a real SIGTRAP if we die during it.
long options(ptrace::Reports reports) {
  long bits = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
  if (reports >= ptrace::Reports::Births) {
    bits |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
  }
  if (reports >= ptrace::Reports::Exits) bits |= PTRACE_O_TRACEEXIT;
  return bits;
}

// Makes the thread that owns it jump out of a call that lasts over a millisecond. By SIGPIPE, which
// has no other use here, and which sanitizers do not put off until the call returns.
class Alarm {
 public:
  Alarm() {
    struct sigaction action {};
    action.sa_flags = SA_NODEFER | SA_RESTART;
    action.sa_handler = [](int) {
      if (sigjmp_buf* const place = std::exchange(landing, nullptr)) siglongjmp(*place, 1);
    };
    sigaction(SIGPIPE, &action, nullptr);
    sigaddset(&action.sa_mask, SIGPIPE);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
    sigevent event{.sigev_signo = SIGPIPE, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    made_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
  }
  ~Alarm() {
    if (made_) timer_delete(timer_);
  }

  // It rings again and again, since on a slow machine the first can come before the call is made.
  void set(sigjmp_buf* place) const {
    landing = nullptr;
    const timespec pace{0, place != nullptr ? 1'000'000 : 0};
    const itimerspec time{pace, pace};
    if (made_) timer_settime(timer_, 0, &time, nullptr);
    landing = place;
  }

 private:
  static inline thread_local sigjmp_buf* volatile landing = nullptr;
  timer_t timer_{};
  bool made_ = false;
};

}  // namespace

std::optional<Event> next_event(Tid tid) {
  siginfo_t info{};
  const int flags = WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD;
  if (waitid(tid != 0 ? P_PID : P_ALL, tid, &info, flags) != 0 || info.si_pid == 0) {
    return std::nullopt;
  }
  if (is_garbled_stop(info) && !ungarble(info)) return std::nullopt;
  return decode(info);
}

void take_report(Tid tid) {
  siginfo_t info{};
  waitid(P_PID, tid, &info, WSTOPPED | WNOHANG | __WALL);
}

void reap(Tid tid) {
  siginfo_t info{};
  waitid(P_PID, tid, &info, WEXITED | WNOHANG | __WALL);
}

bool has_exited(Tid tid) {
  siginfo_t info{};
  return waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && is_exit(info);
}

namespace ptrace {

// Never PTRACE_ATTACH: its SIGSTOP stays pending on a thread in D state, and stops the whole
// process after we have gone.
int seize(Tid tid, Reports reports) {
  // Behind an exec the call waits, and starts again after any handler that returns.
  thread_local const Alarm alarm;
  sigjmp_buf give_up;
  // With the mask, since a sanitizer's handler blocks the alarm's signal whatever we ask.
  if (sigsetjmp(give_up, 1) != 0) {
    alarm.set(nullptr);
    return EBUSY;
  }
  // Under gVisor it never waits for an exec, but can take that long anyway.
  if (!is_gvisor()) alarm.set(&give_up);
  const int error = ::ptrace(PTRACE_SEIZE, tid, nullptr, options(reports)) == 0 ? 0 : errno;
  alarm.set(nullptr);
  return error;
}

bool interrupt(Tid tid) { return ::ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) == 0; }

bool set_reports(Tid tid, Reports reports) {
  return ::ptrace(PTRACE_SETOPTIONS, tid, nullptr, options(reports)) == 0;
}

std::optional<arch::RawRegisters> registers(Tid tid) {
  arch::RawRegisters raw{};
  iovec buffer{&raw, sizeof raw};
  if (::ptrace(PTRACE_GETREGSET, tid, long{NT_PRSTATUS}, &buffer) != 0) return std::nullopt;
  return buffer.iov_len == sizeof raw ? std::optional(raw) : std::nullopt;
}

bool set_registers(Tid tid, arch::RawRegisters raw) {
  iovec buffer{&raw, sizeof raw};
  return ::ptrace(PTRACE_SETREGSET, tid, long{NT_PRSTATUS}, &buffer) == 0;
}

bool swap_words(Tid tid, Address address, std::span<uint64_t> words) {
  std::vector<uint64_t> theirs(words.size());
  errno = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    theirs[i] = ::ptrace(PTRACE_PEEKDATA, tid, address + i * sizeof(uint64_t), nullptr);
  }
  if (errno != 0) return false;
  for (size_t i = 0; i < words.size(); ++i) {
    ::ptrace(PTRACE_POKEDATA, tid, address + i * sizeof(uint64_t),
             std::exchange(words[i], theirs[i]));
  }
  return errno == 0;
}

// It fails only if the thread was killed meanwhile, which is an event of its own.
void resume(Tid tid, Resume how, int signal) {
  constexpr __ptrace_request kRequests[] = {PTRACE_CONT, PTRACE_LISTEN, PTRACE_SYSCALL,
                                            PTRACE_DETACH};
  ::ptrace(kRequests[static_cast<int>(how)], tid, nullptr, long{signal});
}

}  // namespace ptrace
}  // namespace stacksnap
