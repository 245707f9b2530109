// Fetching debug files from the servers in DEBUGINFOD_URLS. It runs debuginfod-find, which works
// from a static build too, keeps libcurl out of a process that may be root, and can be ended when
// it takes too long.
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <vector>

#include "core/error.h"
#include "core/ids.h"
#include "core/text.h"
#include "os/fd.h"
#include "symbols/debug_files.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// For a server to start sending, unless DEBUGINFOD_TIMEOUT says otherwise; and for a whole file.
constexpr auto kAnswerTime = 2s;
constexpr auto kDownloadTime = 30s;

// Returns an errno. Both of its outputs go to `output`.
int spawn_client(std::string build_id, const Fd& output, pid_t& child) {
  std::vector<std::string> settings{"DEBUGINFOD_PROGRESS=1"};
  // The client's limit also ends a transfer that is under 100 KB/s, so we watch the time ourselves.
  if (!getenv("DEBUGINFOD_TIMEOUT")) {
    settings.push_back("DEBUGINFOD_TIMEOUT=" + std::to_string(2 * kDownloadTime.count()));
  }
  if (!getenv("DEBUGINFOD_RETRY_LIMIT")) settings.emplace_back("DEBUGINFOD_RETRY_LIMIT=0");
  std::vector<char*> environment;
  environment.reserve(settings.size());
  for (std::string& setting : settings) environment.push_back(setting.data());
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("DEBUGINFOD_VERBOSE=") || text.starts_with("DEBUGINFOD_PROGRESS="))
      continue;
    environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  // Our threads block the signals that should end it, Ctrl-C among them.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  char program[] = "debuginfod-find";
  char kind[] = "debuginfo";
  char* const arguments[] = {program, kind, build_id.data(), nullptr};
  const int error =
      posix_spawnp(&child, program, &actions, &attributes, arguments, environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// The client's last line, which follows its reports of progress. None if it takes too long.
std::optional<std::string> await_answer(const Fd& pipe, Time started,
                                        const std::atomic<bool>& cancelled) {
  constexpr int kCheckEveryMs = 50;
  constexpr size_t kLongestAnswer = 8192;
  Time deadline = started + (getenv("DEBUGINFOD_TIMEOUT") ? kDownloadTime : kAnswerTime);
  std::string text;
  while (true) {
    if (cancelled || Clock::now() >= deadline) return std::nullopt;
    pollfd waiting{.fd = pipe.get(), .events = POLLIN};
    if (poll(&waiting, 1, kCheckEveryMs) <= 0) continue;
    char chunk[4096];
    const ssize_t got = read(pipe.get(), chunk, sizeof chunk);
    if (got <= 0) break;
    text.append(chunk, got);
    // It names a server once that has sent some of the file.
    if (text.find("Downloading from") != text.npos) deadline = started + kDownloadTime;
    if (text.size() > kLongestAnswer) text.erase(0, text.size() - kLongestAnswer);
  }
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text.substr(text.find_last_of("\r\n") + 1);
}

}  // namespace

void DebugFiles::give_up_on_servers(const std::string& why) {
  asks_servers_ = false;
  warnings_.add("--debuginfod: " + why);
}

std::optional<std::string> DebugFiles::download(const std::string& build_id) {
  int ends[2];
  if (!asks_servers_ || build_id.empty() || pipe2(ends, O_CLOEXEC) != 0) return std::nullopt;
  const Fd pipe(ends[0]);
  pid_t child = 0;
  const Time started = Clock::now();
  if (const int error = spawn_client(build_id, Fd(ends[1]), child)) {
    give_up_on_servers(
        "cannot run debuginfod-find: " + errno_text(error) +
        "; install debuginfod (Debian, Ubuntu) or elfutils-debuginfod-client (Fedora)");
    return std::nullopt;
  }
  const auto said = await_answer(pipe, started, cancelled_);
  if (!said) kill(child, SIGKILL);
  waitpid(child, nullptr, 0);

  const std::string answer(said ? trim(*said) : "");
  if (answer.starts_with('/')) return answer;
  if (cancelled_) {
    give_up_on_servers("a download was interrupted, so some names may be missing");
  } else if (Clock::now() - started >= kAnswerTime) {
    // One slow failure is enough: there may be a hundred modules to go.
    give_up_on_servers(
        "the server was too slow, and was not asked again; check DEBUGINFOD_URLS, or fill " +
        std::string("the cache with `debuginfod-find debuginfo ") + build_id + "`");
  } else if (answer.find(errno_text(ENOENT)) == std::string::npos) {
    warnings_.add("--debuginfod: " + clean_text(answer.empty() ? "no answer" : answer) +
                  "; check DEBUGINFOD_URLS");
  }
  return std::nullopt;
}

}  // namespace stacksnap
