#include "formats/top_screen.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "formats/wording.h"

namespace stacksnap {
namespace {

constexpr int kTickMilliseconds = 100;

// Idle rows get a quarter of the room, or all that the others leave.
std::vector<std::string> lines_within(const Table& table, size_t most) {
  std::vector<std::string> lines = table.head;
  const size_t room = most - std::min(most, lines.size());
  const size_t rows = std::min(table.rows.size(), room - std::min(table.idle.size(), room / 4));
  lines.insert(lines.end(), table.rows.begin(), table.rows.begin() + rows);
  lines.insert(lines.end(), table.idle.begin(), table.idle.end());
  lines.resize(std::min(lines.size(), most));
  return lines;
}

}  // namespace

TopScreen::TopScreen(Sink& sink, char first_view, bool reads_keys)
    : sink_(sink), terminal_(sink.terminal()), chosen_(first_view) {
  if (!reads_keys || !stdin_is_terminal_of(terminal_)) return;
  keyboard_.emplace();
  news_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  stop_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void TopScreen::stop_reading_keys() {
  if (!reads_keys()) return;
  eventfd_write(stop_.get(), 1);
  if (reader_.joinable()) reader_.join();
  keyboard_.reset();
}

char TopScreen::chosen() {
  const std::lock_guard lock(mutex_);
  return chosen_;
}

void TopScreen::show(std::vector<TopView> views) {
  {
    const std::lock_guard lock(mutex_);
    views_ = std::move(views);
  }
  if (reads_keys()) {
    if (!reader_.joinable()) reader_ = std::thread([this] { read_keys(); });
    eventfd_write(news_.get(), 1);
  } else {
    sink_.write(redraw(false));
  }
}

// Some rows are left for the summary and the prompt, and the last column lest a full line wrap.
TopScreen::Window TopScreen::window() const {
  winsize size{};
  ioctl(terminal_, TIOCGWINSZ, &size);
  const size_t rows = size.ws_row > 1 ? size.ws_row : 24;
  return {rows - std::clamp<size_t>(rows / 4, 1, 5), size.ws_col > 1 ? size.ws_col - 1U : 79};
}

std::string TopScreen::redraw(bool with_keys) {
  const std::lock_guard lock(mutex_);
  if (views_.empty()) return "";
  const Window now = window();
  const auto found = std::ranges::find(views_, chosen_, &TopView::key);
  const TopView& shown = found == views_.end() ? views_[0] : *found;
  std::vector<std::string> lines = lines_within(shown.table, now.rows - (with_keys ? 1 : 0));
  if (with_keys) {
    std::string keys;
    for (const TopView& view : views_) {
      keys += &view == &shown ? fmt::format("[{} {}]  ", view.key, view.name)
                              : fmt::format(" {} {}   ", view.key, view.name);
    }
    lines.push_back(keys + " q quit");
  }

  std::string screen = "\r";
  if (drawn_in_ && *drawn_in_ != now) {
    screen += "\033[H\033[J";  // the terminal has rewrapped the last table
  } else if (drawn_in_) {
    screen += fmt::format("\033[{}A", drawn_lines_);
  }
  for (const std::string& line : lines) screen += fit_text(line, now.columns) + "\033[K\n";
  drawn_in_ = now;
  drawn_lines_ = lines.size();
  return screen + "\033[J";
}

// In pieces for which a terminal has room, so that Ctrl-S cannot keep us from ending.
void TopScreen::put(std::string_view text) const {
  constexpr size_t kPiece = 128;
  while (!text.empty()) {
    pollfd watched[] = {{terminal_, POLLOUT, 0}, {stop_.get(), POLLIN, 0}};
    if (poll(watched, 2, -1) < 0) continue;
    if (watched[0].revents != POLLOUT) return;
    const ssize_t written = write(terminal_, text.data(), std::min(text.size(), kPiece));
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

void TopScreen::read_keys() {
  Window seen = window();
  bool in_front = false;
  for (bool listens = true;;) {
    pollfd watched[] = {{stop_.get(), POLLIN, 0},
                        {news_.get(), POLLIN, 0},
                        {in_front && listens ? STDIN_FILENO : -1, POLLIN, 0}};
    poll(watched, 3, kTickMilliseconds);
    if (watched[0].revents != 0) return;
    eventfd_t news = 0;
    eventfd_read(news_.get(), &news);
    const Keyboard::Claim claim = keyboard_->claim();
    const bool was_in_front = std::exchange(in_front, claim != Keyboard::Claim::Refused);
    if (claim == Keyboard::Claim::Regained || in_front != was_in_front) {
      // The shell has had the screen, and written below the last table.
      const std::lock_guard lock(mutex_);
      drawn_in_.reset();
    }
    char key = 0;
    if (claim == Keyboard::Claim::Kept && watched[2].revents != 0 &&
        read(STDIN_FILENO, &key, 1) != 1)
      listens = false;
    if (key == 'q') {
      listens = false;
      kill(getpid(), SIGINT);
    } else if (key != 0) {
      const std::lock_guard lock(mutex_);
      if (std::ranges::count(views_, key, &TopView::key) > 0) chosen_ = key;
    }
    const Window before = std::exchange(seen, window());
    if (news > 0 || key != 0 || seen != before) put(redraw(in_front));
  }
}

}  // namespace stacksnap
