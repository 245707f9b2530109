#include "symbols/jit_names.h"

#include <algorithm>

#include "core/text.h"
#include "os/procfs.h"
#include "symbols/start_time.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookEvery = 5ms;
// Of a longer file only the end is read, where the lines that count are.
constexpr uint64_t kMostRead = 128 << 20;
constexpr size_t kTailSize = 256;

std::string read_text(const TargetFile& file, uint64_t offset, size_t size) {
  std::string text(size, '\0');
  text.resize(file.read_at(offset, {reinterpret_cast<uint8_t*>(text.data()), size}));
  return text;
}

}  // namespace

JitNames::JitNames(const AddressSpace& space, Notes& warnings)
    : warnings_(warnings), memory_(space.memory) {
  const auto status = read_file(task_path(space.pid, space.pid, "status"));
  const auto started = start_time(space.pid);
  if (!status || !started) return;
  started_ = *started;

  // The last id is the one that the process knows itself by.
  std::string inner = std::to_string(space.pid);
  for (auto ids = status_field(*status, "NSpid"); !ids.empty();) inner = take_word(ids);
  path_ = "/tmp/perf-" + inner + ".map";

  owners_ = {0};
  for (auto ids = status_field(*status, "Uid"); !ids.empty();) {
    owners_.push_back(parse_number<uid_t>(take_word(ids)).value_or(0));
  }
}

bool JitNames::serves(const AddressSpace& space) const {
  return !memory_.owner_before(space.memory) && !space.memory.owner_before(memory_);
}

std::optional<std::string> JitNames::objection_to(const struct statx& file) const {
  if (std::find(owners_.begin(), owners_.end(), file.stx_uid) == owners_.end()) {
    return "it belongs to another user";
  }
  if (file.stx_nlink > 1) return "it is a link to another file";
  constexpr int64_t kFarOff = int64_t{1} << 33;  // more seconds would overflow a Duration
  const Duration modified =
      std::chrono::seconds(std::clamp<int64_t>(file.stx_mtime.tv_sec, 0, kFarOff)) +
      Duration(file.stx_mtime.tv_nsec);
  if (modified < started_) return "it is older than the process";
  return std::nullopt;
}

void JitNames::reopen(Tid tid) {
  TargetFile found = open_regular(tid, {proc_path(tid, "root"), path_}, Links::Refuse);
  const auto about = found ? cached_status(found.fd().get()) : std::nullopt;
  if (!about) return;
  if (const auto objection = objection_to(*about)) {
    warnings_.add(path_ + " was not used, as " + *objection +
                  "; remove it, and have the program write it again");
    return;
  }
  file_ = std::move(found);
}

void JitNames::read_news() {
  const auto version = file_ ? version_of(file_.fd()) : std::nullopt;
  if (!version) return;
  const uint64_t size = version->size;
  const bool touched = std::exchange(modified_ns_, version->modified_ns) != version->modified_ns;
  if (size == read_to_ && !touched) return;

  // The JVM writes the whole file anew each time it is asked for it.
  if (size <= read_to_ || read_text(file_, read_to_ - tail_.size(), tail_.size()) != tail_) {
    map_ = PerfMap();
    read_to_ = 0;
  }
  bool within_line = size - read_to_ > kMostRead;
  const bool cut = within_line;
  if (cut) {
    map_ = PerfMap();
    read_to_ = size - kMostRead;
  }
  while (read_to_ < size) {
    const std::string chunk =
        read_text(file_, read_to_, std::min<uint64_t>(size - read_to_, 65536));
    if (chunk.empty()) break;
    read_to_ += chunk.size();
    std::string_view text = chunk;
    if (within_line) {
      within_line = text.find('\n') == std::string_view::npos;
      take_until(text, '\n');
    }
    map_.append(text);
  }
  const size_t kept = std::min<uint64_t>(read_to_, kTailSize);
  tail_ = read_text(file_, read_to_ - kept, kept);
  if (cut || map_.overflowed()) {
    warnings_.add(path_ + " is too large, so only its later lines were used; with node, " +
                  "--perf-basic-prof-only-functions writes less");
  }
}

const PerfMap::Function* JitNames::find(const AddressSpace& space, Address address) {
  if (path_.empty()) return nullptr;
  const Time now = Clock::now();
  if (now >= next_look_) {
    next_look_ = now + kLookEvery;
    reopen(space.live_tid);
    read_news();
    if (file_ && !file_.fd().keep(Fd::Need::Handle)) file_ = {};
  } else if (!map_.find(address)) {
    read_news();
  }
  return map_.find(address);
}

}  // namespace stacksnap
