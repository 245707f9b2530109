#include "waits/clues.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

#include "waits/kernel_frames.h"

namespace stacksnap {
namespace {

// A socket that is still connecting may be in no list, but the call has the address.
std::optional<OpenDescriptor> connecting_to(const SleepingCall& call) {
  if (call.name != "connect") return std::nullopt;
  std::vector<uint8_t> bytes(std::min<size_t>(call.int_arg(2), sizeof(sockaddr_storage)));
  bytes.resize(call.memory->read(call.call.args[1], bytes));
  const auto address = socket_address_text(bytes);
  if (!address) return std::nullopt;
  const int number = call.int_arg(0);
  return OpenDescriptor{
      number,
      {.on = socket_protocol(call.tid, number) + ' ' + *address, .endpoint = Endpoint::Outgoing}};
}

// Outside a call, a thread sleeps only for a page or in a frozen cgroup.
std::optional<WaitClues> clues_outside_call(const Sleeper& sleeper) {
  if (sleeper.state == State::Stopped) return std::nullopt;
  const std::string function = read_wchan(sleeper.pid, sleeper.tid);
  if (function == "ptrace_stop" || function == "do_signal_stop") return std::nullopt;
  const bool frozen = function == "do_freezer_trap" || function == "get_signal" ||
                      function.ends_with("refrigerator");
  return WaitClues{{.call = frozen ? "freezer" : "page fault",
                    .kernel_function = function,
                    .kind = frozen ? CallKind::Frozen : CallKind::Fault}};
}

Held held_in_call(const SleepingCall& call) {
  if (call.name == "wait4" || call.name == "waitid") return Held::Child;
  const bool sets_lock = call.int_arg(1) == F_SETLKW || call.int_arg(1) == F_OFD_SETLKW;
  const bool locks = call.name == "flock" || (call.name == "fcntl" && sets_lock);
  return locks ? Held::FileLock : Held::Nothing;
}

}  // namespace

bool WaitClues::may_have_holder() const { return lock || wait.held != Held::Nothing; }

bool WaitClues::names_socket() const {
  return std::ranges::any_of(descriptors, &OpenDescriptor::socket_inode);
}

std::optional<PthreadLock> read_pthread_lock(const SleepingCall& futex) {
  if (!may_be_pthread_lock(futex.call)) return std::nullopt;
  FutexWords words;
  words.fill(~0U);
  const std::span bytes(reinterpret_cast<uint8_t*>(words.data()), sizeof words);
  constexpr size_t kBefore = kFutexWordAt * sizeof(uint32_t);
  const Address word = futex.call.args[0];
  // The word may be the first of its mapping, or nearly so.
  for (size_t skip = 0; futex.memory->read(word - kBefore + skip, bytes.subspan(skip)) == 0;) {
    skip += sizeof(uint32_t);
    if (skip > kBefore) return std::nullopt;
  }
  const auto lock = recognise_pthread_lock(futex.call, words);
  return lock ? lock : recognise_join_by_state(futex.call, *futex.memory);
}

std::optional<WaitClues> gather_clues(const Sleeper& sleeper) {
  // A thread of the kernel's own, such as a worker of io_uring, has no pc and made no call.
  if (sleeper.pc == 0) return std::nullopt;
  if (!sleeper.call) return clues_outside_call(sleeper);

  WaitClues clues{.call = identify_call(sleeper)};
  const SleepingCall& call = clues.call;
  clues.wait = {.call = call.name,
                .on = awaited_path(call).value_or(""),
                .kind = kind_of_call(call.name),
                .held = held_in_call(call)};
  if (clues.wait.kind == CallKind::Futex) clues.wait.identity = call.call.args[0];
  if (clues.wait.held == Held::Child) clues.wait.on = "child";
  if (sleeper.state == State::Uninterruptible) {
    clues.wait.kernel_function = read_wchan(sleeper.pid, sleeper.tid);
  }

  if (std::vector<int> numbers = awaited_descriptors(call); numbers.size() > kFewDescriptors) {
    clues.many_descriptors = std::move(numbers);
  } else if (const auto connecting = connecting_to(call)) {
    clues.descriptors = {*connecting};
  } else {
    for (const int number : numbers) {
      clues.descriptors.push_back(look_at_descriptor(call.tid, number));
    }
  }

  // A busy lock is often between two owners, but not for long.
  for (int attempt = 0; attempt < 2 && call.name == "futex"; ++attempt) {
    clues.lock = read_pthread_lock(call);
    if (clues.lock && clues.lock->held != Held::MaybeMutex) break;
  }
  return clues;
}

}  // namespace stacksnap
