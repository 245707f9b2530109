#include "os/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "os/inspect.h"

namespace stacksnap {
namespace {

std::atomic<uint64_t> received = 0;

void receive(int signal) { received |= signal_bit(signal); }

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void change_mask(int how, int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  pthread_sigmask(how, &one, nullptr);
}

}  // namespace

Signals::Signals() {
  // SIGCHLD is the tracer's to take. Were it ignored, stops would not raise it.
  std::signal(SIGCHLD, SIG_DFL);
  for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ}) change_mask(SIG_BLOCK, signal);
  pthread_sigmask(SIG_BLOCK, nullptr, &while_waiting_);
  // A script's `&` ignores SIGINT, and `kill -INT` should still end us. But nohup means it.
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGCONT}) take(signal);
  for (const int signal : {SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    if (!is_ignored(signal)) take(signal);
  }
}

void Signals::take_all() {
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    const bool harmless =
        signal == SIGURG || signal == SIGWINCH || signal == SIGPIPE || signal == SIGXFSZ;
    if (!harmless && !is_ignored(signal)) take(signal);
  }
}

void Signals::take(int signal) {
  change_mask(SIG_BLOCK, signal);
  std::signal(signal, receive);
  sigdelset(&while_waiting_, signal);
}

std::vector<int> Signals::wait(std::span<pollfd> watched, Duration limit) {
  const timespec time{limit.count() / 1'000'000'000, limit.count() % 1'000'000'000};
  ppoll(watched.data(), watched.size(), &time, &while_waiting_);
  std::vector<int> signals;
  const uint64_t bits = received.exchange(0);
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    if ((bits & signal_bit(signal)) != 0) signals.push_back(signal);
  }
  return signals;
}

bool Signals::suspends(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool Signals::asks_to_end(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGQUIT || signal == SIGHUP;
}

void Signals::obey(int signal) {
  std::signal(signal, SIG_DFL);
  raise(signal);
  change_mask(SIG_UNBLOCK, signal);
  change_mask(SIG_BLOCK, signal);
  std::signal(signal, receive);
}

void occupy_standard_streams() {
  // It can be neither read nor written, and a command does not inherit it.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);
  }
}

}  // namespace stacksnap
