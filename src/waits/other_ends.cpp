#include "waits/other_ends.h"

#include <unistd.h>

#include <algorithm>

#include "core/text.h"
#include "os/descriptor.h"
#include "os/procfs.h"
#include "os/target_file.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A search gives up after this, and gets a twentieth of our time at most.
constexpr Duration kLongestEndSearch = 500ms;
constexpr int kRestPerEndSearch = 20;
// A fork makes new holders unnoticed.
constexpr Duration kSearchLife = 1s;

int access_mode(Tid tid, int number) {
  const std::string info = read_file(descriptor_info_path(tid, number), kQuickRead).value_or("");
  return static_cast<int>(status_number(info, "flags", 8).value_or(O_ACCMODE) & O_ACCMODE);
}

std::tuple<uint32_t, uint32_t, uint64_t> identity_of(Tid tid, int number) {
  const auto file = cached_status(AT_FDCWD, descriptor_path(tid, number));
  if (!file) return {};
  return {file->stx_dev_major, file->stx_dev_minor, file->stx_ino};
}

}  // namespace

void OtherEnds::search() {
  const Time started = Clock::now();
  forget();
  searched_all_ = true;
  // The newest are the likeliest.
  std::vector<Pid> processes = list_ids("/proc");
  std::ranges::reverse(processes);
  for (const Pid pid : processes) {
    const std::string path = proc_path(pid, "fd");
    const Fd folder = Fd::open(path, O_RDONLY | O_DIRECTORY);
    bool refused = !folder && errno == EACCES;
    visit_ids(path, [&](int number) {
      const auto link = read_link(std::to_string(number), folder.get());
      refused = !link && errno == EACCES;
      if (link) opened_[std::string(file_name(*link))].push_back({pid, number});
      searched_all_ = Clock::now() - started < kLongestEndSearch;
      return searched_all_ && !refused;
    });
    if (refused) closed_to_us_.push_back(pid);
    if (!searched_all_) break;
  }
  searched_at_ = Clock::now();
  took_ = searched_at_ - started;
}

bool OtherEnds::is_current(const std::string& own, const std::string& other) const {
  if (Clock::now() - searched_at_ > kSearchLife || !opened_.contains(own)) return false;
  const auto found = opened_.find(other);
  return found == opened_.end() || std::ranges::all_of(found->second, [&](const Opened& opened) {
           return descriptor_name(opened.pid, opened.number) == other;
         });
}

// Of the processes that we may not read, only the waiter's younger kin are likely to have it.
bool OtherEnds::may_hide_holders(Pid waiter) const {
  const auto started = [](Pid pid) { return read_stat(pid, pid).value_or(Stat()).started; };
  const pid_t session = getsid(waiter);
  return !searched_all_ || std::ranges::any_of(closed_to_us_, [&](Pid pid) {
    return getsid(pid) == session && started(pid) >= started(waiter);
  });
}

Pid OtherEnds::holder_of_socket(uint64_t inode) {
  const std::string name = "socket:[" + std::to_string(inode) + ']';
  if (!opened_.contains(name) && Clock::now() > searched_at_ + kRestPerEndSearch * took_) search();
  const auto found = opened_.find(name);
  return found != opened_.end() ? found->second.back().pid : 0;
}

std::optional<OtherEnd> OtherEnds::find(const SleepingCall& call, int number,
                                        const Description& description) {
  const bool is_socket = description.peer_inode != 0;
  if (!is_socket && medium_of(call.tid, number) != Medium::Pipe) return std::nullopt;
  const std::string own = descriptor_name(call.tid, number);
  const std::string other =
      is_socket ? "socket:[" + std::to_string(description.peer_inode) + ']' : own;
  OtherEnd end;
  if (!is_current(own, other)) {
    end.unsettled = Clock::now() < searched_at_ + kRestPerEndSearch * took_;
    if (!end.unsettled) search();
  }

  const int mode = is_socket ? O_RDWR : access_mode(call.tid, number);
  end.is_written =
      mode == O_RDWR ? call.name.find("write") != std::string::npos || call.name.starts_with("send")
                     : mode == O_WRONLY;
  const auto file = identity_of(call.tid, number);
  const auto found = opened_.find(other);
  for (const Opened& opened :
       found != opened_.end() ? std::span(found->second) : std::span<Opened>()) {
    const bool holds = is_socket ? descriptor_name(opened.pid, opened.number) == other
                                 : identity_of(opened.pid, opened.number) == file &&
                                       access_mode(opened.pid, opened.number) !=
                                           (end.is_written ? O_WRONLY : O_RDONLY);
    if (holds) end.holders.insert(opened.pid);
  }
  // We may have inherited it, and will soon be gone.
  const bool ours_too = end.holders.erase(getpid()) > 0;
  end.all_known =
      !end.unsettled && !ours_too && !description.in_flight && !may_hide_holders(call.pid);
  end.unsettled = (end.unsettled && end.holders.empty()) || description.in_flight;
  return end;
}

}  // namespace stacksnap
