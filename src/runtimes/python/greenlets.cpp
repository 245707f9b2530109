#include "runtimes/python/greenlets.h"

#include <map>

#include "runtimes/read_ahead.h"
#include "symbols/bytes.h"

namespace stacksnap::python {

bool Greenlets::search(Address type) {
  constexpr uint32_t kLinks = 16, kBase = 240, kListsSearched = 256;
  constexpr int kMostBases = 16, kRestPerSearch = 20;
  const Layout& layout = objects_.layout;
  const Time started = Clock::now();
  const ReadAhead ahead(objects_.memory);
  std::unordered_map<Address, bool> is_kind;
  const auto is_greenlet = [&](Address its) {
    const auto [known, is_new] = is_kind.try_emplace(its);
    for (int i = 0; is_new && i < kMostBases && its != 0 && !known->second;
         ++i, its = ahead.word(its + layout.header + kBase))
      known->second = its == type;
    return known->second;
  };
  found_.clear();
  // The heads of the generations lie just before this flag.
  const std::vector<Address> interpreters = list_interpreters(objects_);
  const Address flag =
      interpreters.empty() ? 0 : collecting_flag(objects_, interpreters.back()) & ~Address{7};
  bool whole = !layout.free_threaded();
  for (Address head = flag - kListsSearched; whole && head < flag; head += 8) {
    if ((ahead.word(ahead.word(head) + 8) & ~Address{3}) != head) continue;
    Address node = ahead.word(head);
    for (; node != head && node != 0 && Clock::now() - started < std::chrono::seconds(2);
         node = ahead.word(node) & ~Address{3}) {
      const Address its = ahead.word(node + kLinks + 8);
      if (is_greenlet(its)) found_.emplace_back(node + kLinks, its);
    }
    whole = node == head;
  }
  search_due_ = started + kRestPerSearch * (Clock::now() - started);
  return whole;
}

// From greenlet 2, its state is a C++ object whose layout varies. The fields are known by what they
// hold.
std::vector<RawFrame> Greenlets::frames_of(Address greenlet) {
  constexpr size_t kStateSize = 320, kDeepestGreenlet = 1000;
  constexpr uint64_t kLargestStack = 1 << 20;
  const Layout& layout = objects_.layout;
  const std::string state =
      objects_.bytes(objects_.word(greenlet + layout.header + 16), kStateSize);
  Address next = 0;
  Range saved;
  Address copy = 0;
  for (size_t at = 0; at < state.size() && next == 0; at += 8) {
    // The part of the native stack that it had: its two ends, its copy, and the size of that.
    const auto [start, stop, elsewhere, size] = value_at<std::array<uint64_t, 4>>(state, at);
    if (copy == 0 && start > UINT32_MAX && stop > start &&
        size - 1 < std::min(stop - start, kLargestStack))
      std::tie(saved, copy) = std::pair(Range{start, start + size}, elsewhere);
    if (start > UINT16_MAX && objects_.type_name(start) == "frame")
      next = layout.minor < 11 ? start : objects_.word(start + layout.header + 8);
  }
  std::vector<RawFrame> frames;
  for (size_t i = 0; next != 0 && i < kDeepestGreenlet; ++i) {
    const std::string bytes = objects_.bytes(
        saved.contains(next) ? copy + (next - saved.start) : next, frame_size(layout));
    const RawFrame frame = parse_frame(layout, bytes);
    if (!frame.is_evaluator) frames.push_back(frame);
    next = frame.previous;
  }
  return frames;
}

void Greenlets::add_to(TaskList& list, const TaskOrder& order) {
  const Address type = type_.find(objects_);
  if (type == 0) return;
  if (Clock::now() > search_due_) found_all_ = search(type);
  if (!found_all_ && found_.empty())
    list.trouble = "parked greenlets could not be found in this Python";
  const auto key_of = [](const std::vector<RawFrame>& frames) {
    uint64_t key = 0;
    for (const RawFrame& frame : frames)
      key = (key + frame.code + frame.instruction * 31) * 0x9e3779b97f4a7c15;
    return key;
  };
  std::map<uint64_t, TaskGroup> groups;
  const uint64_t weight = order.weight(found_.size());
  for (size_t i = order.offset % weight; i < found_.size(); i += weight) {
    const auto [greenlet, its_type] = found_[i];
    const std::vector<RawFrame> frames =
        objects_.type_of(greenlet) == its_type ? frames_of(greenlet) : std::vector<RawFrame>();
    if (frames.empty()) continue;
    uint64_t key = key_of(frames);
    Script script = groups.contains(key) ? Script() : functions_.name(frames);
    if (script.unread || key_of(frames_of(greenlet)) != key)
      std::tie(key, script) = std::pair(0, Script{.unread = true});
    TaskGroup& group =
        groups.try_emplace(key, TaskGroup{.script = std::move(script), .state = "parked greenlet"})
            .first->second;
    group.count += weight;
    if (order.for_survey) group.ids.push_back(key + greenlet);
  }
  for (auto& [key, group] : groups) list.groups.push_back(std::move(group));
}

}  // namespace stacksnap::python
