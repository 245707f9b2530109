#include "os/scheduler.h"

#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "core/text.h"

namespace stacksnap {
namespace {

timespec to_timespec(Duration time) {
  const int64_t ns = std::max<int64_t>(time.count(), 0);
  return {ns / 1'000'000'000, ns % 1'000'000'000};
}

std::optional<uint64_t> read_clock(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

bool set_policy(uint32_t policy) {
  constexpr uint64_t kNotInherited = 1;  // by the threads that this one starts
  // The kernel's sched_attr, which older C libraries do not declare. From Linux 6.12 a short
  // `runtime` lets a thread that wakes go ahead of the one on the CPU; before, it is ignored.
  struct {
    uint32_t size = 48, policy = 0;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t runtime = 0, deadline = 0, period = 0;
  } attributes{.policy = policy,
               .flags = kNotInherited,
               .priority = policy == SCHED_FIFO ? 1U : 0U,
               .runtime = policy == SCHED_FIFO ? 0U : 100'000U};
  const bool set = syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
  // The end of a real-time spell brings back the default.
  prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
  return set;
}

}  // namespace

Promptness::Promptness(Duration period)
    : too_late_(std::min<Duration>(period, std::chrono::microseconds(400))) {
  prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
  // Whoever set a policy or a niceness for us meant it.
  if (sched_getscheduler(0) != SCHED_OTHER || getpriority(PRIO_PROCESS, 0) != 0) return;
  set_policy(SCHED_OTHER);
  // Under this limit, a real-time thread that runs for too long at a stretch is killed.
  rlimit limit{};
  may_hurry_ = getrlimit(RLIMIT_RTTIME, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
  if (may_hurry_ && machine_is_full()) hurry();
}

long cpu_count() {
  static const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
  return cpus;
}

bool Promptness::machine_is_full() const { return run_queue_.length() > cpu_count(); }

void Promptness::hurry() {
  may_hurry_ = set_policy(SCHED_FIFO);
  hurry_until_ = Clock::now() + span_;
  span_ = std::min<Duration>(2 * span_, std::chrono::minutes(1));
}

void Promptness::note_delay(Duration delay) {
  if (!may_hurry_) return;
  if (!hurry_until_) {
    if (delay > too_late_) hurry();
  } else if (Clock::now() > *hurry_until_ && !machine_is_full()) {
    set_policy(SCHED_OTHER);
    hurry_until_.reset();
  }
}

void become_unhurried() {
  const sched_param none{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
}

void nap(Duration length) {
  const timespec time = to_timespec(length);
  nanosleep(&time, nullptr);
}

std::optional<Tid> await_child_signal(Duration limit) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  siginfo_t info{};
  const timespec time = to_timespec(limit);
  if (sigtimedwait(&child, &info, &time) < 0) return std::nullopt;
  return info.si_code > 0 ? info.si_pid : 0;
}

CpuPin::CpuPin() { sched_getaffinity(0, sizeof allowed_, &allowed_); }

// The kernel would let us widen what taskset gave us, but whoever narrowed it meant it.
bool CpuPin::allows(int cpu) const {
  return cpu >= 0 && cpu < CPU_SETSIZE && CPU_ISSET(cpu, &allowed_);
}

bool CpuPin::move_to(int cpu) {
  if (!allows(cpu)) return false;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  pinned_ = true;
  return sched_setaffinity(0, sizeof one, &one) == 0;
}

void CpuPin::move_away() {
  cpu_set_t others = allowed_;
  CPU_CLR(sched_getcpu(), &others);
  pinned_ = sched_setaffinity(0, sizeof others, &others) == 0 || pinned_;
}

void CpuPin::release() {
  if (std::exchange(pinned_, false)) sched_setaffinity(0, sizeof allowed_, &allowed_);
}

RunQueue::RunQueue() : loadavg_(Fd::open("/proc/loadavg")) {
  // Some containers put a file of their own making there.
  struct statfs system {};
  if (fstatfs(loadavg_.get(), &system) != 0 || system.f_type != PROC_SUPER_MAGIC) loadavg_ = Fd();
}

// 0.52 0.58 0.59 2/467 4120
std::optional<int> RunQueue::field(int index) const {
  char buffer[128];
  const ssize_t size = pread(loadavg_.get(), buffer, sizeof buffer, 0);
  if (size <= 0) return std::nullopt;
  std::string_view text(buffer, size);
  for (int i = 0; i < index; ++i) take_word(text);
  return parse_number<int>(trim(take_until(text, '/')));
}

std::optional<int> RunQueue::length() const { return field(3); }

std::optional<Tid> RunQueue::last_id() const {
  const std::optional<Tid> id = field(4);
  return id != 0 ? id : std::nullopt;  // as under gVisor
}

std::optional<uint64_t> process_ran_ns(Pid pid) {
  // As clock_getcpuclockid makes it, which would spend a call on checking it.
  constexpr unsigned kSchedulerClock = 2;
  return read_clock(static_cast<clockid_t>(~static_cast<unsigned>(pid) << 3 | kSchedulerClock));
}

uint64_t ticks_since_boot() {
  return read_clock(CLOCK_BOOTTIME).value_or(0) / (1'000'000'000 / sysconf(_SC_CLK_TCK));
}

Duration own_cpu_time() { return Duration(read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0)); }
Duration thread_cpu_time() { return Duration(read_clock(CLOCK_THREAD_CPUTIME_ID).value_or(0)); }

}  // namespace stacksnap
