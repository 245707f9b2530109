// Mounts that a server stands behind, which may stop answering, and how those are asked.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

struct Mount {
  uint64_t device = 0;
  std::string name;  // "/mnt/data (nfs4)"
  bool remote = false;
};

// The lines of /proc/PID/mountinfo.
std::vector<Mount> parse_mounts(std::string_view text);

// Quick work is the tracer's: it is bounded, and asks no server.
enum class Pace { Quick, Patient };

// What a device is taken for if no mount has it. In maps, that is a mount which was detached, as
// hung ones often are. From stat, it is a subvolume of btrfs or a layer of overlayfs.
enum class Unlisted { Local, Remote };

// None if `device` is local. `tid` is a thread that has a file there.
std::optional<Mount> remote_mount(Tid tid, uint64_t device, Unlisted unlisted, Pace pace);

// A mount that takes this long over one request is silent, until that request returns.
constexpr Duration kMountPatience = std::chrono::seconds(1);

// Runs `work` where it can be abandoned, and returns whether it was done within `patience`. It must
// own all that it uses.
bool run_on_mount(const Mount& mount, std::function<void()> work, Duration patience);

bool is_silent(uint64_t device);

// As run_on_mount(), but a silent mount is not asked at all.
template <typename Work>
auto ask_mount(const Mount& mount, Work work, Duration patience = kMountPatience) {
  using Answer = std::optional<decltype(work())>;
  const auto answer = std::make_shared<Answer>();
  const bool done =
      !is_silent(mount.device) && run_on_mount(
                                      mount, [answer, work] { *answer = work(); }, patience);
  return done ? std::move(*answer) : Answer();
}

// The names of those that have fallen silent since the last call. Each is named once.
std::vector<std::string> take_silent_mounts();

// Call it last of all. Work that a silent mount keeps from ending would hold open the descriptors
// that we inherited, and so keep the reader of our output waiting.
void close_inherited_if_abandoning();

}  // namespace stacksnap
