#include "waits/wait_reader.h"

#include <sys/socket.h>

#include <algorithm>
#include <set>
#include <thread>

#include "os/procfs.h"
#include "waits/calls.h"
#include "waits/cycles.h"
#include "waits/descriptors.h"
#include "waits/holders.h"

namespace stacksnap {
namespace {

// A client polls its socket and perhaps a wake-up pipe or two. More would say little.
constexpr size_t kMostDescriptors = 3;
constexpr size_t kMostSearched = 16;
// A mutex that is used as a signal looks deadlocked until another thread unlocks it.
constexpr auto kWatchTime = std::chrono::milliseconds(20);
constexpr auto kSettleTime = std::chrono::milliseconds(100);
constexpr auto kWatchStep = std::chrono::milliseconds(1);

// A socket that is still connecting may be in no list, but the call has the address.
std::optional<Description> connecting_to(const SleepingCall& call) {
  if (call.name != "connect") return std::nullopt;
  std::vector<uint8_t> bytes(std::min<size_t>(call.int_arg(2), sizeof(sockaddr_storage)));
  bytes.resize(call.memory.read(call.call.args[1], bytes));
  const auto address = socket_address_text(bytes);
  if (!address) return std::nullopt;
  return Description{socket_protocol(call.tid, call.int_arg(0)) + ' ' + *address};
}

void add_detail(Wait& wait, const Description& found, int number) {
  if (!wait.detail.empty()) wait.detail += ", ";
  wait.detail += found.on + " (fd " + std::to_string(number);
  wait.detail += found.particular.empty() ? ")" : ", " + found.particular + ')';
}

void describe_few(const SleepingCall& call, std::span<const int> numbers, Descriptors& descriptors,
                  Wait& wait) {
  std::set<std::string> kinds;
  for (const int number : numbers) {
    auto found = connecting_to(call);
    if (!found) found = descriptors.describe(call.tid, number);
    if (!found) found = Description{"closed descriptor"};
    kinds.insert(found->on);
    wait.unsettled = wait.unsettled || found->unsettled;
    add_detail(wait, *found, number);
  }
  for (const std::string& kind : kinds) wait.on += (wait.on.empty() ? "" : ", ") + kind;
}

// An event loop waits for no one thing, but a stuck client is known by the sockets it watches.
void describe_event_loop(Tid tid, std::span<const int> numbers, Descriptors& descriptors,
                         Wait& wait) {
  if (numbers.empty()) return;
  size_t listed = 0;
  for (const int number : numbers.first(std::min(numbers.size(), kMostSearched))) {
    const auto found = descriptors.describe(tid, number);
    if (!found || !found->has_address()) continue;
    add_detail(wait, *found, number);
    if (++listed == kMostDescriptors) break;
  }
  if (listed == numbers.size()) return;
  wait.detail = std::to_string(numbers.size()) +
                (numbers.size() == 1 ? " descriptor" : " descriptors") +
                (listed == 0 ? "" : ", among them " + wait.detail);
}

// Outside a call, a thread sleeps only for a page or in a frozen cgroup.
std::optional<Wait> wait_outside_call(const Sleeper& sleeper) {
  if (sleeper.state == State::Stopped) return std::nullopt;
  const std::string function = read_wchan(sleeper.pid, sleeper.tid);
  if (function == "ptrace_stop" || function == "do_signal_stop") return std::nullopt;
  const bool frozen = function == "do_freezer_trap" || function == "get_signal" ||
                      function.ends_with("refrigerator");
  return Wait{.call = frozen ? "freezer" : "page fault", .kernel_function = function};
}

// How often a thread has left a CPU. Unlike schedstat, every kernel counts it.
std::optional<uint64_t> count_switches(const Sleeper& sleeper) {
  const std::string status = read_file(task_path(sleeper.pid, sleeper.tid, "status")).value_or("");
  const auto willing = status_number(status, "voluntary_ctxt_switches");
  const auto forced = status_number(status, "nonvoluntary_ctxt_switches");
  return willing && forced ? std::optional(*willing + *forced) : std::nullopt;
}

std::optional<Whereabouts> position_of(const Sleeper& sleeper) {
  return parse_syscall(read_file(task_path(sleeper.pid, sleeper.tid, "syscall")).value_or(""));
}

// The call may have been restarted since, which changes its number alone.
bool still_in_call(const Sleeper& sleeper) {
  const auto now = position_of(sleeper);
  return now && now->call && sleeper.call && now->call->args == sleeper.call->args;
}

// A stop or a signal wakes even a deadlocked thread, which needs a CPU to go back to sleep.
void let_settle(const Sleeper& sleeper, Time deadline) {
  while (position_of(sleeper).value_or(Whereabouts{}).running && Clock::now() < deadline) {
    std::this_thread::sleep_for(kWatchStep);
  }
}

// The threads that could end a wait. Any thread of a process can release its file locks.
std::vector<Tid> releasers(const Wait& wait) {
  if (wait.timed || wait.holder == 0 || wait.holder_is != HolderIs::Present) return {};
  if (wait.held_by_process()) return list_ids(proc_path(wait.holder, "task"));
  return {wait.holder};
}

}  // namespace

struct WaitReader::Tables {
  bool thorough;
  Descriptors descriptors;
  Holders holders;
  // The switch counts of the threads that were found deadlocked, in this round and the last.
  std::map<Tid, uint64_t> deadlocked;
  std::map<Tid, uint64_t> deadlocked_before;
};

WaitReader::WaitReader(bool thorough)
    : tables_(
          std::make_unique<Tables>(Tables{.thorough = thorough, .holders = Holders(thorough)})) {}
WaitReader::~WaitReader() = default;

void WaitReader::begin_round() {
  tables_->descriptors.begin_round();
  tables_->holders.begin_round();
}

std::optional<Wait> WaitReader::read(const Sleeper& sleeper) {
  const Snapshot* snapshot = sleeper.snapshot;
  // A thread of the kernel's own, such as a worker of io_uring, has no pc and made no call.
  if (snapshot == nullptr || snapshot->registers.pc == 0) return std::nullopt;
  if (!sleeper.call) return wait_outside_call(sleeper);
  if (!snapshot->space || !snapshot->space->memory) return std::nullopt;

  const SleepingCall call = identify_call(sleeper);
  Wait wait{.call = call.name, .on = awaited_path(call).value_or("")};
  const std::vector<int> numbers = awaited_descriptors(call);
  if (!numbers.empty() && numbers.size() <= kMostDescriptors) {
    describe_few(call, numbers, tables_->descriptors, wait);
  } else if (tables_->thorough) {
    describe_event_loop(call.tid, numbers.empty() ? watched_descriptors(call) : numbers,
                        tables_->descriptors, wait);
  }
  tables_->holders.describe(call, wait);
  if (sleeper.state == State::Uninterruptible) {
    wait.kernel_function = read_wchan(sleeper.pid, sleeper.tid);
  }
  return wait;
}

// A round's waits are read one after another, so they can form a cycle that never existed. Here
// every holder is read again while no member runs at all, which makes them true at one instant.
bool WaitReader::stays_deadlocked(std::span<const Waiter* const> members, Time watch_until) {
  std::map<Tid, uint64_t> switches;
  bool known = true;
  for (const Waiter* member : members) {
    const auto count = count_switches(member->sleeper);
    if (!count || !still_in_call(member->sleeper)) return false;
    switches[member->sleeper.tid] = *count;
    const auto before = tables_->deadlocked_before.find(member->sleeper.tid);
    known = known && before != tables_->deadlocked_before.end() && before->second == *count;
  }

  tables_->holders.begin_round();
  for (const Waiter* member : members) {
    const std::vector<Tid> others = releasers(read(member->sleeper).value_or(Wait{}));
    const auto is_member = [&](Tid tid) { return switches.contains(tid); };
    if (others != releasers(*member->wait) ||
        !std::all_of(others.begin(), others.end(), is_member)) {
      return false;
    }
    if (!known &&
        !std::ranges::all_of(tables_->holders.lock_sharers(member->sleeper.tid), is_member))
      return false;
  }

  const auto has_not_run = [&](const Waiter* member) {
    const Sleeper& sleeper = member->sleeper;
    return still_in_call(sleeper) && count_switches(sleeper) == switches[sleeper.tid];
  };
  while (std::all_of(members.begin(), members.end(), has_not_run)) {
    if (known || Clock::now() >= watch_until) {
      tables_->deadlocked.merge(switches);
      return true;
    }
    std::this_thread::sleep_for(kWatchStep);
  }
  return false;
}

void WaitReader::mark_deadlocks(std::span<const Waiter> waiters) {
  tables_->deadlocked_before = std::exchange(tables_->deadlocked, {});
  std::map<Tid, const Waiter*> by_tid;
  for (const Waiter& waiter : waiters) {
    waiter.wait->deadlock = false;
    by_tid[waiter.sleeper.tid] = &waiter;
  }
  WaitGraph graph;
  for (const auto& [tid, waiter] : by_tid) {
    if (by_tid.contains(waiter->wait->holder)) graph[tid] = releasers(*waiter->wait);
  }
  const std::vector<std::vector<Tid>> cycles = find_deadlocks(graph);

  // One wait of each kind serves every cycle, however many there are.
  const Time settled_by = Clock::now() + kSettleTime;
  for (const std::vector<Tid>& cycle : cycles) {
    for (const Tid tid : cycle) let_settle(by_tid[tid]->sleeper, settled_by);
  }
  const Time watch_until = Clock::now() + kWatchTime;
  for (const std::vector<Tid>& cycle : cycles) {
    std::vector<const Waiter*> members;
    members.reserve(cycle.size());
    for (const Tid tid : cycle) members.push_back(by_tid[tid]);
    if (!stays_deadlocked(members, watch_until)) continue;
    for (const Waiter* member : members) member->wait->deadlock = true;
  }
}

}  // namespace stacksnap
