// asyncio's waiting tasks, each with the chain of coroutines that it awaits. Nothing is stopped for
// this, so a chain counts only if it reads the same twice.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "runtimes/python/greenlets.h"
#include "runtimes/python/reader.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr size_t kMostTasks = 1 << 20;
constexpr size_t kLongestChain = 1000;

// Places in the table of offsets that _asyncio publishes from 3.14.
enum AsyncioOffset {
  kTaskCoroutine = 5,
  kTaskNode = 6,
  kInterpreterList = 8,
  kThreadList = 12,
  kAll
};

bool is_coroutine(std::string_view type) {
  return type == "coroutine" || type == "generator" || type == "async_generator";
}

class Tasks {
 public:
  Tasks(std::shared_ptr<const Memory> memory, const Layout& layout, bool wants_lines)
      : memory_(std::move(memory)), layout_(layout), functions_(objects_, wants_lines) {}

  TaskList read(const TaskOrder& order) {
    const std::vector<Address> interpreters = list_interpreters(objects_);
    std::vector<Address> tasks = list_weak_set();
    if (layout_.minor < 11 && !tasks.empty())
      return {.trouble = "asyncio's tasks are not shown: that needs Python 3.11 or later"};
    for (const Address interpreter : interpreters) {
      if (layout_.anchors.asyncio_offsets != 0) list_linked(interpreter, tasks);
    }

    const auto key_of = [](const std::vector<RawFrame>& frames) {
      std::vector<std::pair<Address, uint64_t>> key;
      key.reserve(frames.size());
      for (const RawFrame& frame : frames) key.emplace_back(frame.code, frame.instruction);
      return key;
    };
    // The empty key is that of the torn ones.
    std::map<std::vector<std::pair<Address, uint64_t>>, TaskGroup> groups;
    std::vector<RawFrame> frames;
    TaskList list{.weight = order.weight(tasks.size())};
    for (size_t i = order.offset % list.weight; i < tasks.size(); i += list.weight) {
      const Address coroutine = coroutine_of(tasks[i]);
      Chain chain = Chain::Torn;
      for (int attempt = 0; attempt < 3 && chain == Chain::Torn; ++attempt) {
        chain = read_chain(coroutine, frames);
        if (chain != Chain::Waiting) continue;
        const auto key = key_of(frames);
        std::ranges::reverse(frames);
        const auto known = groups.find(key);
        Script script = known == groups.end() ? functions_.name(frames) : Script();
        if (read_chain(coroutine, frames) != Chain::Waiting || key_of(frames) != key ||
            script.unread) {
          chain = Chain::Torn;
        } else {
          TaskGroup& group = groups.try_emplace(key, TaskGroup{std::move(script)}).first->second;
          ++group.count;
          // A task makes a new future each time that it waits.
          if (order.for_survey)
            group.ids.push_back((tasks[i] * 31 + awaited_) * 0x9e3779b97f4a7c15 ^
                                key.back().second);
        }
      }
      if (chain == Chain::Torn)
        ++groups.try_emplace({}, TaskGroup{{.unread = true}}).first->second.count;
    }
    for (auto& [key, group] : groups)
      list.groups.emplace_back(std::move(group)).count *= list.weight;
    greenlets_.add_to(list, order);
    return list;
  }

 private:
  enum class Chain { Waiting, NotWaiting, Torn };

  std::vector<Address> list_weak_set() {
    const uint32_t header = layout_.header;
    const Address weak_set = weak_set_.find(objects_);
    const Address set = weak_set != 0 ? objects_.attribute(weak_set, "data") : 0;
    if (objects_.type_name(set) != "set") return {};
    const size_t slots = std::min(objects_.word(set + header + 16) + 1, 4 * kMostTasks);
    const std::string table = objects_.bytes(objects_.word(set + header + 24), slots * 16);
    std::vector<Address> tasks;
    for (size_t at = 0; at < table.size(); at += 16) {
      const auto reference = value_at<Address>(table, at);
      const bool deleted = value_at<int64_t>(table, at + 8) == -1;
      if (reference != 0 && !deleted) tasks.push_back(objects_.word(reference + header));
    }
    return tasks;
  }

  void list_linked(Address interpreter, std::vector<Address>& tasks) {
    const auto offsets =
        objects_.memory.read<std::array<uint64_t, kAll>>(layout_.anchors.asyncio_offsets);
    if (!offsets) return;
    coroutine_at_ = (*offsets)[kTaskCoroutine];
    const auto list = [&](Address head) {
      // A task that ends under us takes the way to the rest with it.
      const size_t before = tasks.size();
      for (int attempt = 0; attempt < 3; ++attempt) {
        tasks.resize(before);
        Address node = objects_.word(head);
        std::unordered_set<Address> passed;
        for (; node != 0 && node != head && tasks.size() < kMostTasks && passed.insert(node).second;
             node = objects_.word(node)) {
          tasks.push_back(node - (*offsets)[kTaskNode]);
        }
        if (node == head) return;
      }
    };
    list(interpreter + (*offsets)[kInterpreterList]);
    visit_states(objects_, objects_.word(interpreter + layout_.first_thread),
                 [&](Address state, std::string_view) {
                   list(state + (*offsets)[kThreadList]);
                   return true;
                 });
  }

  // Before 3.14 no offset is published, but of a task's fields only one is a coroutine.
  Address coroutine_of(Address task) {
    const auto at = [&](uint32_t offset) {
      const Address object = objects_.word(task + offset);
      return object != 0 && is_coroutine(objects_.type_name(object)) ? object : 0;
    };
    if (const Address found = coroutine_at_ != 0 ? at(coroutine_at_) : 0) return found;
    if (const Address in_python = objects_.attribute(task, "_coro")) return in_python;
    // Among those after the future's own, of which the result could be one.
    constexpr uint32_t kFirst = 64, kLast = 128;
    const uint32_t header = layout_.header;
    for (uint32_t offset = header + kFirst; coroutine_at_ == 0 && offset <= header + kLast;
         offset += 8) {
      if (at(offset) != 0) coroutine_at_ = offset;
    }
    return coroutine_at_ != 0 ? at(coroutine_at_) : 0;
  }

  // What it awaits is at the top of its stack of values, or in 3.15 just below.
  Address awaited_by(Address frame, std::string_view fields) {
    const Address top =
        layout_.minor >= 14
            ? value_at<Address>(fields, layout_.stack_top)
            : frame + layout_.locals + uint64_t{8} * value_at<uint32_t>(fields, layout_.stack_top);
    Address object = objects_.word(top - (layout_.minor >= 15 ? 16 : 8)) & ~Address{3};
    awaited_ = objects_.word(object + layout_.header);
    constexpr std::string_view kWrappers[] = {"anext_awaitable", "coroutine_wrapper",
                                              "async_generator_asend", "async_generator_athrow"};
    for (const std::string_view wrapper : kWrappers) {
      if (objects_.type_name(object) == wrapper) object = objects_.word(object + layout_.header);
    }
    return is_coroutine(objects_.type_name(object)) ? object : 0;
  }

  // Before 3.13, only the instruction after a generator's yield says whether it was a `yield from`.
  bool yields_from(const RawFrame& frame) const {
    constexpr uint8_t kQuickResume = 150, kResume = 151, kAfterYieldFrom = 2;
    const std::string next = objects_.bytes(frame.instruction + 2, 2);
    const auto opcode = value_at<uint8_t>(next, 0);
    return (opcode == kResume || opcode == kQuickResume) &&
           value_at<uint8_t>(next, 1) >= kAfterYieldFrom;
  }

  // Gives the frames outermost first.
  Chain read_chain(Address coroutine, std::vector<RawFrame>& frames) {
    const uint32_t frame_at = layout_.header + (layout_.minor == 11 ? 64 : 56);
    // The states count up from "created" through those of suspension to "executing".
    const int created = layout_.minor >= 15 ? 0 : layout_.minor >= 13 ? -3 : -2;
    const int executing = layout_.minor >= 15 ? 4 : 0;
    frames.clear();
    while (coroutine != 0) {
      const std::string bytes = objects_.bytes(coroutine, frame_at + frame_size(layout_));
      const std::string_view type =
          objects_.name_of_type(value_at<Address>(bytes, layout_.header - 8));
      const auto state = value_at<int8_t>(bytes, frame_at - 5);
      if (!is_coroutine(type) || state < created || state >= executing) {
        return frames.empty() ? Chain::NotWaiting : Chain::Torn;
      }
      if (frames.size() == kLongestChain) return Chain::Torn;
      const std::string_view fields = bytes_from(bytes, frame_at);
      frames.push_back(parse_frame(layout_, fields));
      // A generator may be at a plain yield, with a loop's generator on its stack.
      const bool awaits = layout_.minor >= 13 ? state > created + 1
                                              : state > created && (type != "generator" ||
                                                                    yields_from(frames.back()));
      coroutine = awaits ? awaited_by(coroutine + frame_at, fields) : 0;
    }
    return frames.empty() ? Chain::NotWaiting : Chain::Waiting;
  }

  std::shared_ptr<const Memory> memory_;
  Layout layout_;
  Objects objects_{*memory_, layout_};
  Functions functions_;
  Greenlets greenlets_{objects_, functions_};
  Global weak_set_{"asyncio.tasks", layout_.minor < 12 ? "_all_tasks" : "_scheduled_tasks",
                   SIZE_MAX};
  Address awaited_ = 0;        // the future at the end of the last chain
  uint32_t coroutine_at_ = 0;  // in a task that is written in C
};

}  // namespace

TaskReader make_task_reader(std::shared_ptr<const Memory> memory, const Layout& layout,
                            bool wants_lines) {
  return std::bind_front(&Tasks::read,
                         std::make_shared<Tasks>(std::move(memory), layout, wants_lines));
}

}  // namespace stacksnap::python
