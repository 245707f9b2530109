// Virtual threads that are not on a carrier, whose frames lie in the heap. Nothing is stopped for
// this, so one counts only if it is the same after its frames have been read.
#include <utility>

#include "runtimes/hotspot/code.h"
#include "runtimes/hotspot/heap.h"
#include "runtimes/hotspot/jvm.h"
#include "runtimes/scripts.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"

namespace stacksnap::hotspot {
namespace {

constexpr size_t kMostMembers = 1 << 22, kMostSteps = 2000;
constexpr std::string_view kVirtualThread = "java.lang.VirtualThread";
constexpr std::string_view kChunk = "jdk.internal.vm.StackChunk";
constexpr const char* kContainers = "jdk.internal.vm.ThreadContainers";
constexpr const char* kRoot =
    "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";

class VirtualThreads {
 public:
  VirtualThreads(std::shared_ptr<const VmTables> tables, std::shared_ptr<const Memory> memory,
                 bool wants_lines)
      : tables_(std::move(tables)), memory_(std::move(memory)), wants_lines_(wants_lines) {}

  TaskList read(const TaskOrder& order) {
    find_classes();
    const Address type = classes_[std::string(kVirtualThread)];
    const auto constant = [&](std::string_view name) { return heap_.static_number(type, name); };
    const std::vector<Address> threads = list();
    if (threads.empty()) return {};
    sites_.clear();
    methods_.clear();
    const auto blocked = constant("BLOCKED");
    const std::array runnable{constant("YIELDED"), constant("UNPARKED"), constant("UNBLOCKED"),
                              constant("RUNNABLE")};
    TaskList found{.weight = order.weight(threads.size())};
    std::map<std::pair<std::string, std::vector<Step>>, TaskGroup> groups;
    for (size_t i = order.offset % found.weight; i < threads.size(); i += found.weight) {
      const Address thread = threads[i];
      const auto state_of = [&] {
        return memory_->read<int>(heap_.field(thread, kVirtualThread, "state"));
      };
      const auto chunk_of = [&] {
        return heap_.follow(heap_.follow(thread, kVirtualThread, "cont"),
                            "jdk.internal.vm.Continuation", "tail");
      };
      const auto state = state_of();
      const Address chunk = chunk_of();
      if (!state || chunk == 0 || heap_.follow(thread, kVirtualThread, "carrierThread") != 0)
        continue;
      std::vector<Step> steps;
      if (!walk(chunk, steps) || state_of() != state || chunk_of() != chunk) steps.clear();
      const bool runs = std::ranges::count(runnable, state) > 0;
      const std::string words = state == blocked ? "blocked on a monitor"
                                : runs           ? "runnable"
                                                 : "parked";
      const auto [entry, is_new] =
          groups.try_emplace({words, steps}, TaskGroup{.state = words, .runs = runs});
      TaskGroup& group = entry->second;
      if (is_new) {
        group.script = steps.empty() ? Script{.unread = true} : name(steps);
        if (state == blocked)
          group.script.frames.insert(group.script.frames.begin(),
                                     {function_by_lines(kHotspot, "monitorenter")});
      }
      group.count += found.weight;
      if (order.for_survey)
        group.ids.push_back(memory_->word(heap_.field(thread, "java.lang.Thread", "tid")) *
                                0x9e3779b97f4a7c15 +
                            steps.size());
    }
    for (auto& [key, group] : groups) found.groups.push_back(std::move(group));
    return found;
  }

 private:
  // A return address, or in the interpreter a method and the place in its bytecode.
  using Step = std::pair<Address, Address>;

  // The boot loader's list has the newest first, and its classes are never unloaded.
  void find_classes() {
    constexpr int kMostClasses = 100'000;
    const Address object =
        vm_("vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]");
    Address klass = vm_(vm_(object, "Klass::_class_loader_data"), "ClassLoaderData::_klasses");
    const Address known = std::exchange(newest_class_, klass);
    for (int i = 0; i < kMostClasses && klass != 0 && klass != known;
         ++i, klass = vm_(klass, "Klass::_next_link")) {
      std::string name = vm_.class_name(klass);
      if (name == kContainers || name == kRoot || name == kVirtualThread)
        classes_[std::move(name)] = klass;
    }
  }

  // Of the keys of a ConcurrentHashMap.
  std::vector<Address> members_of(Address set) {
    constexpr std::string_view kNode = "java.util.concurrent.ConcurrentHashMap$Node";
    const Address map =
        heap_.follow(set, "java.util.concurrent.ConcurrentHashMap$CollectionView", "map");
    std::vector<Address> members;
    for (Address node : heap_.elements(
             heap_.follow(map, "java.util.concurrent.ConcurrentHashMap", "table"), kMostMembers)) {
      for (; node != 0 && members.size() < kMostMembers; node = heap_.follow(node, kNode, "next")) {
        if (const Address first =
                heap_.follow(node, "java.util.concurrent.ConcurrentHashMap$TreeBin", "first"))
          node = first;
        members.push_back(heap_.follow(node, kNode, "key"));
      }
    }
    return members;
  }

  // As the JDK's own dump of threads finds them.
  std::vector<Address> list() {
    std::vector<Address> threads = members_of(heap_.follow_static(classes_[kRoot], "VTHREADS"));
    for (const Address weak :
         members_of(heap_.follow_static(classes_[kContainers], "CONTAINER_REGISTRY"))) {
      const Address container = heap_.follow(weak, "java.lang.ref.Reference", "referent");
      const Address flock =
          heap_.follow(container, "jdk.internal.misc.ThreadFlock$ThreadContainerImpl", "flock");
      for (const Address set :
           {heap_.follow(container, "java.util.concurrent.ThreadPerTaskExecutor", "threads"),
            heap_.follow(container, "jdk.internal.vm.SharedThreadContainer", "virtualThreads"),
            heap_.follow(flock, "jdk.internal.misc.ThreadFlock", "threads")}) {
        std::ranges::copy(members_of(set), std::back_inserter(threads));
      }
    }
    return threads;
  }

  const std::optional<JavaMethod>& method(Address address) {
    const auto [known, is_new] = methods_.try_emplace(address);
    return is_new ? known->second = read_method(vm_, *memory_, address, wants_lines_)
                  : known->second;
  }

  const std::optional<JavaSite>& site(Address pc) {
    const auto function_of = [&](Address address) {
      return method(address) ? method(address)->function : nullptr;
    };
    const auto [known, is_new] = sites_.try_emplace(pc);
    if (is_new) known->second = read_site(vm_, *memory_, list_code_heaps(vm_), pc, function_of);
    return known->second;
  }

  // A chunk's frames are as on a stack, but what would point into it counts words from itself.
  bool walk(Address chunk, std::vector<Step>& steps) {
    const Address queue = vm_("AbstractInterpreter::_code");
    const Address start = vm_(queue, "StubQueue::_stub_buffer");
    const Range interpreter{start, start + vm_(queue, "StubQueue::_buffer_limit")};
    for (size_t i = 0; chunk != 0 && i < kMostSteps;
         ++i, chunk = heap_.follow(chunk, kChunk, "parent")) {
      const auto number = [&](std::string_view name) {
        return memory_->read<uint32_t>(heap_.field(chunk, kChunk, name)).value_or(0) & 0x1ffff;
      };
      const uint64_t bottom = number("bottom");
      const std::string stack =
          memory_->bytes(chunk + (vm_(heap_.class_of(chunk), "Klass::_layout_helper") & 0xff8),
                         uint64_t{8} * number("size"));
      const auto word = [&](uint64_t index) { return value_at<uint64_t>(stack, 8 * index); };
      for (uint64_t sp = number("sp"), unextended = sp; sp + 2 < bottom;) {
        if (steps.size() == kMostSteps) return false;
        if (interpreter.contains(word(sp - 1))) {
          constexpr int64_t kLocalsAt = -56;
          const uint64_t fp = sp - 2 + word(sp - 2);
          if (fp <= sp || !method(word(fp + kMethodAt / 8))) return false;
          steps.emplace_back(word(fp + kMethodAt / 8), word(fp + kBytecodeAt / 8));
          if (fp + word(fp + kLocalsAt / 8) + 1 >= bottom) break;
          unextended = fp + word(fp + kCallersSpAt / 8);
          sp = fp + 2;
        } else {
          const auto& compiled = site(word(sp - 1));
          if (!compiled || compiled->frame_size == 0) return false;
          steps.emplace_back(word(sp - 1), 0);
          sp = unextended += compiled->frame_size / 8;
        }
      }
    }
    return !steps.empty();
  }

  Script name(const std::vector<Step>& steps) {
    Script script;
    for (const auto& [address, position] : steps) {
      if (position == 0) {
        std::ranges::copy(site(address)->frames, std::back_inserter(script.frames));
      } else if (const auto& found = method(address)) {
        script.frames.push_back(
            {found->function, found->bytecode.contains(position)
                                  ? static_cast<int>(position - found->bytecode.start)
                                  : kNoOffset});
      }
    }
    return script;
  }

  std::shared_ptr<const VmTables> tables_;
  std::shared_ptr<const Memory> memory_;
  bool wants_lines_;
  Vm vm_{*tables_, *memory_};
  JavaHeap heap_{vm_};
  std::map<std::string, Address> classes_;
  Address newest_class_ = 0;
  // For one reading.
  std::unordered_map<Address, std::optional<JavaSite>> sites_;
  std::unordered_map<Address, std::optional<JavaMethod>> methods_;
};

}  // namespace

TaskReader make_task_reader(std::shared_ptr<const VmTables> tables,
                            std::shared_ptr<const Memory> memory, bool wants_lines) {
  return std::bind_front(
      &VirtualThreads::read,
      std::make_shared<VirtualThreads>(std::move(tables), std::move(memory), wants_lines));
}

}  // namespace stacksnap::hotspot
