#include "os/mounts.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "core/text.h"
#include "os/background.h"
#include "os/fd.h"
#include "os/kernel.h"
#include "os/procfs.h"

// Defined only under ThreadSanitizer, which takes every clone for a fork.
extern "C" [[gnu::weak]] void __tsan_init();

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// The numbers of devices are used again.
constexpr Duration kListingLife = 10s;

bool is_remote_type(std::string_view type) {
  constexpr std::string_view kTypes[] = {"nfs",    "fuse",  "cifs",   "smb",    "9p",    "ceph",
                                         "lustre", "gpfs",  "afs",    "autofs", "coda",  "virtiofs",
                                         "beegfs", "pvfs2", "vboxsf", "panfs",  "wekafs"};
  return std::ranges::any_of(kTypes,
                             [&](std::string_view known) { return type.starts_with(known); });
}

struct Request {
  Mount mount;
  Time started;
};

struct Shared {
  std::mutex mutex;
  std::map<uint64_t, std::optional<Mount>> by_device;  // none if it was not listed
  Time listed_at;
  std::list<Request> unanswered;
  std::set<std::string> silent;
  std::vector<std::string> newly_silent;
};

// Never destroyed: abandoned work may outlive main().
Shared& shared() {
  static Shared& state = *new Shared;
  return state;
}

std::optional<Mount> listed_mount(Tid tid, uint64_t device, Pace pace) {
  Shared& state = shared();
  std::unique_lock lock(state.mutex);
  if (Clock::now() - state.listed_at > kListingLife) {
    state.by_device.clear();
    state.listed_at = Clock::now();
  }
  // A process in a chroot does not see the mounts outside, and one that has gone sees none.
  for (const Tid viewer : {tid, getpid()}) {
    if (state.by_device.contains(device)) break;
    lock.unlock();
    const auto text =
        read_file(proc_path(viewer, "mountinfo"), pace == Pace::Quick ? kQuickRead : SIZE_MAX);
    if (!text && errno == EFBIG) return std::nullopt;
    const std::vector<Mount> mounts = parse_mounts(text.value_or(""));
    lock.lock();
    for (const Mount& mount : mounts) state.by_device.try_emplace(mount.device, mount);
  }
  return state.by_device[device];
}

// Not even SIGKILL ends a request that a FUSE server has taken up, and a process cannot exit before
// all of its threads. So the request is made by a process of its own, which shares all that a
// thread does, and stands in for the calling thread while that waits.
void run_in_own_process(std::function<void()> work) {
  constexpr size_t kStackSize = 256 << 10;
  const auto stack = std::make_unique_for_overwrite<char[]>(kStackSize);
  const auto body = [](void* function) {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    (*static_cast<std::function<void()>*>(function))();
    return 0;
  };
  const int flags = CLONE_VM | CLONE_FILES | CLONE_FS;
  const Pid child = __tsan_init ? -1 : clone(body, stack.get() + kStackSize, flags, &work);
  if (child < 0) return work();
  while (syscall(SYS_wait4, child, nullptr, __WCLONE, nullptr) < 0 && errno == EINTR) continue;
}

}  // namespace

// 36 35 0:52 /exported /mnt/data rw,noatime shared:1 - nfs4 host:/ rw
std::vector<Mount> parse_mounts(std::string_view text) {
  std::vector<Mount> mounts;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    std::array<std::string_view, 5> fields;
    for (std::string_view& field : fields) field = take_word(line);
    const auto high = parse_number<unsigned>(take_until(fields[2], ':'));
    const auto low = parse_number<unsigned>(fields[2]);
    while (!line.empty() && take_word(line) != "-") continue;
    const std::string_view type = take_word(line);
    if (!high || !low) continue;
    std::string point(fields[4]);
    for (size_t at = 0; (at = point.find("\\040", at)) != point.npos;) point.replace(at, 4, " ");
    mounts.push_back(
        {makedev(*high, *low), fmt::format("{} ({})", point, type), is_remote_type(type)});
  }
  return mounts;
}

std::optional<Mount> remote_mount(Tid tid, uint64_t device, Unlisted unlisted, Pace pace) {
  if (major(device) != 0) return std::nullopt;  // it is on a disk
  // There even the root would seem remote, and no pagemap tells which of its pages can be read.
  if (is_gvisor()) return std::nullopt;
  const Mount mount = listed_mount(tid, device, pace)
                          .value_or(Mount{device, fmt::format("0:{} (detached)", minor(device)),
                                          unlisted == Unlisted::Remote});
  return mount.remote ? std::optional(mount) : std::nullopt;
}

bool is_silent(uint64_t device) {
  Shared& state = shared();
  const std::lock_guard lock(state.mutex);
  const auto oldest = std::ranges::find(
      state.unanswered, device, [](const Request& request) { return request.mount.device; });
  if (oldest == state.unanswered.end() || Clock::now() - oldest->started < kMountPatience) {
    return false;
  }
  const std::string& name = oldest->mount.name;
  if (state.silent.insert(name).second) state.newly_silent.push_back(name);
  return true;
}

bool run_on_mount(const Mount& mount, std::function<void()> work, Duration patience) {
  Shared& state = shared();
  std::unique_lock lock(state.mutex);
  const auto request = state.unanswered.insert(state.unanswered.end(), {mount, Clock::now()});
  const Time deadline = request->started + patience;
  lock.unlock();
  const auto job = run_in_background([&state, request, work = std::move(work)]() mutable {
    run_in_own_process(std::move(work));
    const std::lock_guard answered(state.mutex);
    state.unanswered.erase(request);
  });
  while (!is_done(job, std::min<Duration>(deadline - Clock::now(), 20ms))) {
    const bool overdue = Clock::now() >= deadline;
    if (is_silent(mount.device) || overdue) return false;
  }
  return true;
}

std::vector<std::string> take_silent_mounts() {
  const std::lock_guard lock(shared().mutex);
  return std::exchange(shared().newly_silent, {});
}

void close_inherited_if_abandoning() {
  const std::lock_guard lock(shared().mutex);
  if (shared().unanswered.empty()) return;
  for (const int fd : list_ids("/proc/self/fd")) {
    if (fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

}  // namespace stacksnap
