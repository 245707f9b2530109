#include "app/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "core/text.h"
#include "formats/folded.h"
#include "os/front.h"

namespace stacksnap {
namespace {

std::atomic<bool> impatient = false;
std::atomic<bool> progress_shown = false;

bool told_to_end() {
  sigset_t pending;
  sigpending(&pending);
  return impatient || std::ranges::any_of(std::array{SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
           return sigismember(&pending, signal) == 1;
         });
}

// Our signals are blocked, so a write to a full pipe could keep us from ever ending.
void put(const std::string& text) {
  for (pollfd room{STDERR_FILENO, POLLOUT, 0}; poll(&room, 1, 50) == 0;) {
    if (told_to_end()) return;
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

std::string erase_progress() { return progress_shown.exchange(false) ? "\r\033[K" : ""; }

bool can_redraw() {
  const char* term = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

}  // namespace

void say(std::string_view text) {
  put(erase_progress().append(kMessagePrefix) + clean_text(text) + '\n');
}

bool stderr_has_room() {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  return poll(&room, 1, 0) == 1;
}

void stop_waiting_for_stderr() { impatient = true; }

ProgressLine::ProgressLine(bool wanted) : enabled_(wanted && can_redraw()) {}

void ProgressLine::show(std::string_view text) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (!enabled_ || (foreground > 0 && foreground != Front::group())) return;
  std::string line = std::string(kMessagePrefix) += text;
  // A line that wrapped could not be drawn over.
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0) {
    line = line.substr(0, window.ws_col - 1);
  }
  put(line.insert(0, 1, '\r').append("\033[K"));
  progress_shown = true;
}

void ProgressLine::hide() {
  if (enabled_ && progress_shown) put(erase_progress());
}

}  // namespace stacksnap
