#include "os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "core/error.h"

namespace stacksnap {
namespace {

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Signals::Signals() {
  sigemptyset(&taken_);
  // A script's `&` ignores SIGINT, and `kill -INT` should still end us. But nohup means it.
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGCONT}) sigaddset(&taken_, signal);
  for (const int signal : {SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU}) {
    if (!is_ignored(signal)) sigaddset(&taken_, signal);
  }
  // SIGCHLD is the tracer's to take. Were it ignored, stops would not raise it.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t blocked = taken_;
  for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);

  file_ = Fd(signalfd(-1, &taken_, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!file_) throw Error("cannot watch for signals: " + errno_text(errno) + "; see ulimit -n");
}

std::optional<int> Signals::take() {
  signalfd_siginfo info{};
  if (read(file_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void Signals::take_children() {
  sigaddset(&taken_, SIGCHLD);
  signalfd(file_.get(), &taken_, 0);
}

bool Signals::suspends(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

void Signals::obey(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
}

void occupy_standard_streams() {
  // It can be neither read nor written, and a command does not inherit it.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);
  }
}

}  // namespace stacksnap
