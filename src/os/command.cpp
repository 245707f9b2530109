#include "os/command.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "os/front.h"
#include "os/ptrace.h"

namespace stacksnap {
namespace {

// Answers, for each signal number that it is sent, whether it has had that signal.
[[noreturn]] void be_witness(const Line& line) {
  prctl(PR_SET_NAME, "snap-witness", 0, 0, 0);
  // Whoever reads our output must not wait for this process too.
  for (int fd = 0; fd < line.descriptor(); ++fd) close(fd);
  while (const auto signal = line.get()) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, *signal);
    // timeout(1) signals its child first, and the group just after.
    const timespec patience{0, 50'000'000};
    line.put(sigtimedwait(&signals, nullptr, &patience) > 0 ? 1 : 0);
  }
  _exit(0);
}

}  // namespace

Command::Command(const std::vector<std::string>& words, bool stdout_to_stderr) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  // It is born with all signals blocked: on a full machine, one can come before it has first run.
  sigset_t all;
  sigset_t ours;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &ours);
  witness_ = witness_line_.fork();
  if (witness_ == 0) be_witness(witness_line_);
  sigprocmask(SIG_SETMASK, &ours, nullptr);
  pid_ = gate_.fork();
  if (pid_ != 0) return;
  if (!gate_.get()) _exit(125);
  if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  execvp(argv[0], argv.data());
  const int error = errno;
  gate_.put(error);
  _exit(error == ENOENT ? 127 : 126);
}

Command::~Command() {
  kill(witness_, SIGKILL);
  waitpid(witness_, nullptr, 0);
  if (released_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Command::release() {
  if (!std::exchange(released_, true)) gate_.put(1);
}

int Command::start_error() {
  start_error_ = gate_.get().value_or(start_error_);
  return start_error_;
}

void Command::pass_on(int signal) {
  witness_line_.put(signal);
  if (witness_line_.get() != 1 || getpgid(pid_) != Front::group()) kill(pid_, signal);
}

std::optional<int> Command::try_reap() {
  // A plain wait would also take the reports of its stops from the tracer.
  int status = 0;
  if (!has_exited(pid_) || waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  killed_by_ = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace stacksnap
