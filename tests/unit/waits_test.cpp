#include <doctest/doctest.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "arch/call_names.h"
#include "formats/dump_text.h"
#include "os/map_query.h"
#include "os/memory.h"
#include "waits/deadlocks.h"
#include "waits/file_locks.h"
#include "waits/kernel_frames.h"
#include "waits/pthread_locks.h"
#include "waits/socket_table.h"

namespace stacksnap {
namespace {

// Every thread that `start` waits for, directly or not.
std::set<Tid> reachable(const WaitGraph& graph, Tid start) {
  std::set<Tid> found;
  for (std::vector<Tid> next{start}; !next.empty();) {
    const auto edges = graph.find(next.back());
    next.pop_back();
    if (edges == graph.end()) continue;
    for (const Tid tid : edges->second) {
      if (found.insert(tid).second) next.push_back(tid);
    }
  }
  return found;
}

std::optional<PthreadLock> recognise(std::initializer_list<uint32_t> from_futex_word,
                                     uint64_t command = FUTEX_WAIT_PRIVATE) {
  FutexWords words{};
  std::copy(from_futex_word.begin(), from_futex_word.end(), &words[kFutexWordAt]);
  return recognise_pthread_lock({SYS_futex, {0x1000, command, *from_futex_word.begin()}}, words);
}

Tid owner_of(const std::optional<PthreadLock>& lock) { return lock ? lock->owner : 0; }

TEST_CASE("a thread is deadlocked exactly when all that it waits for wait for it") {
  std::mt19937 random(1);
  size_t cycles = 0;
  for (int trial = 0; trial < 500; ++trial) {
    WaitGraph graph;
    for (Tid tid = 0; tid < 8; ++tid) {
      for (size_t edges = (random() % 8 + 7) / 7; edges > 0; --edges)
        graph[tid].push_back(random() % 9);
    }
    std::set<std::set<Tid>> expected;
    for (const auto& [tid, edges] : graph) {
      const std::set<Tid> others = reachable(graph, tid);
      const auto leads_back = [&, self = tid](Tid other) {
        return reachable(graph, other).contains(self);
      };
      if (std::all_of(others.begin(), others.end(), leads_back)) expected.insert(others);
    }
    std::set<std::set<Tid>> found;
    for (const std::vector<Tid>& cycle : find_deadlocks(graph))
      found.emplace(cycle.begin(), cycle.end());
    REQUIRE(found == expected);
    cycles += found.size();
  }
  CHECK(cycles > 100);
}

TEST_CASE("a very long cycle does not overflow the stack") {
  constexpr Tid kLength = 50000;
  WaitGraph graph;
  for (Tid tid = 0; tid < kLength; ++tid) graph[tid] = {(tid + 1) % kLength};
  CHECK(find_deadlocks(graph).at(0).size() == kLength);
}

TEST_CASE("a mutex of this C library shows its owner") {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  FutexWords words{};
  std::memcpy(&words[kFutexWordAt], &mutex, sizeof mutex);
  pthread_mutex_unlock(&mutex);
  CHECK(owner_of(recognise_pthread_lock({SYS_futex, {0x1000, FUTEX_WAIT_PRIVATE, 2}}, words)) ==
        gettid());
}

TEST_CASE("a joiner that waits on a word of state is matched with the thread before that word") {
  const ProcessMemory memory(gettid());
  const Address head = thread_data_address(gettid(), memory);
  REQUIRE(head != 0);
  const auto owner_at = [&](Address word) {
    return owner_of(recognise_join_by_state({SYS_futex, {word, FUTEX_WAIT_BITSET, 2}}, memory));
  };
  CHECK(owner_at(head + 840) == gettid());
  const std::vector<uint32_t> elsewhere(1024, 2);
  CHECK(owner_at(reinterpret_cast<Address>(&elsewhere.back())) != gettid());
}

TEST_CASE("locks that resemble a mutex get no owner") {
  CHECK(owner_of(recognise({2, 0, 77, 1})) == 77);
  CHECK(owner_of(recognise({2, 0, 77, 1}, FUTEX_WAIT_BITSET_PRIVATE)) == 0);  // Rust's
  CHECK(owner_of(recognise({2, 1, 77, 0x7f12})) == 0);          // stdio's: a count, then a pointer
  CHECK(owner_of(recognise({2, 0, 1, 0})) == 0);                // malloc's: flags, then a boolean
  CHECK(owner_of(recognise({2, 2, 128, 2}, FUTEX_WAIT)) == 0);  // a shared barrier's second round
}

TEST_CASE("random memory beside a futex names no owner") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 20000; ++trial) {
    FutexWords words;
    for (uint32_t& word : words) word = random() >> random() % 32;
    words[kFutexWordAt] = 2 + trial % 2;
    const Call call{SYS_futex, {0x1000, FUTEX_WAIT_PRIVATE, words[kFutexWordAt]}};
    REQUIRE(owner_of(recognise_pthread_lock(call, words)) == 0);
  }
}

TEST_CASE("call names agree with the system's headers") {
  CHECK(arch::call_name(SYS_read) == "read");
  CHECK(arch::call_name(SYS_futex) == "futex");
  CHECK(arch::call_name(SYS_wait4) == "wait4");
  CHECK(arch::call_name(SYS_rseq) == "rseq");
  CHECK(arch::call_name(SYS_io_uring_enter) == "io_uring_enter");
  CHECK(arch::call_name(-1).empty());
  CHECK(arch::call_name(400).empty());
}

TEST_CASE("a server's side of a connection is known after its listener has closed") {
  const SocketTable table = parse_inet_table(
      "tcp",
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt uid timeout "
      "inode\n"
      "   0: 0100000A:0050 0700000A:9C40 01 00000000:00000000 00:00000000 00000000 0 0 11 1\n"
      "   1: 0100000A:9C41 0700000A:1538 01 00000000:00000000 00:00000000 00000000 0 0 12 1\n"
      "   2: 0100000A:9C42 0700000A:1538 06 00000000:00000000 00:00000000 00000000 0 0 0 1\n",
      {});
  CHECK(table.size() == 2);
  CHECK(table.at(11).on == "tcp 10.0.0.1:80 (accepted)");
  CHECK(table.at(11).particular == "from 10.0.0.7:40000");
  CHECK(table.at(12).on == "tcp 10.0.0.7:5432");
}

TEST_CASE("without sock_diag, Unix sockets are known by their own names") {
  const SocketTable table = make_unix_table(
      parse_unix_sockets("Num       RefCount Protocol Flags    Type St Inode Path\n"
                         "00000000: 00000002 00000000 00010000 0001 01    21 /run/my app.sock\n"
                         "00000000: 00000003 00000000 00000000 0001 03    22 /run/my app.sock\n"
                         "00000000: 00000003 00000000 00000000 0001 02     0 /run/my app.sock\n"
                         "00000000: 00000003 00000000 00000000 0001 03    23\n"));
  CHECK(table.at(21).on == "unix /run/my app.sock (listening)");
  CHECK(table.at(22).on == "unix /run/my app.sock (accepted)");
  CHECK(table.at(23).on == "unix");
}

TEST_CASE("file locks exclude by family, mode, range and file") {
  const auto locks = parse_file_locks(
      "1: POSIX  ADVISORY  READ 7 fe:10:99 10 19\n"
      "1: -> POSIX  ADVISORY  WRITE 8 fe:10:99 0 EOF\n"
      "2: LEASE  ACTIVE    READ 7 fe:10:99 0 EOF\n");
  REQUIRE(locks.size() == 1);
  const uint64_t device = device_of_mount("3 1 0:5 / /dev rw\n31 1 254:16 / / rw\n", 31);
  const FileLock wanted{FileLock::Kind::Posix, true, 8, device, 99, 19, 30};
  CHECK(excludes(locks[0], wanted));
  const auto excludes_with = [&](auto member, auto value) {
    FileLock changed = wanted;
    changed.*member = value;
    return excludes(locks[0], changed);
  };
  CHECK(excludes_with(&FileLock::kind, FileLock::Kind::OpenFile));
  CHECK_FALSE(excludes_with(&FileLock::kind, FileLock::Kind::Flock));
  CHECK_FALSE(excludes_with(&FileLock::exclusive, false));
  CHECK_FALSE(excludes_with(&FileLock::pid, 7));
  CHECK_FALSE(excludes_with(&FileLock::first, 20));
  CHECK_FALSE(excludes_with(&FileLock::device, device + 1));
}

TEST_CASE("kernel frames lose their offsets, clone suffixes and modules") {
  CHECK(parse_kernel_stack(
            "[<0>] do_poll.isra.0+0x2c/0x90\n[<0>] nfs_wait+0x1/0x9 [nfs]\n[<0>] 0xffff\n") ==
        std::vector<std::string>{"do_poll", "nfs_wait"});
}

TEST_CASE("kernel addresses are named by kallsyms, unless it hides them") {
  const KernelSymbols symbols(
      "ffff0200 t nfs_wait.isra.0\t[nfs]\nffff0100 T vfs_read\nffff0180 D some_data\n");
  // The second is a return address, just past its function's last instruction.
  CHECK(symbols.name({0xffff0200, 0xffff0200, 0x10}) ==
        std::vector<std::string>{"nfs_wait", "vfs_read"});
  CHECK(KernelSymbols("00000000 T vfs_read\n").empty());
}

TEST_CASE("a dump shows mutual recursion once, and keeps the numbers of the frames") {
  const Frame ping{.name = "ping"}, pong{.name = "pong"}, outer{.name = "outer", .unproven = true};
  std::vector<const Frame*> frames;
  for (int turn = 0; turn < 10; ++turn) frames.insert(frames.end(), {&ping, &pong});
  frames.push_back(&outer);
  CHECK(stack_text(frames, false, Palette(false)) ==
        "  #0  ping\n  #1  pong\n      ... the last 2 frames 9 more times\n  #20 outer?\n      "
        "[incomplete]\n");
}

TEST_CASE("a crowd is named by its names and its ranges of ids") {
  CHECK(threads_text({{7, "io"}}) == "Thread 7 \"io\"");
  CHECK(threads_text({{7, "io"}, {8, "gc"}}) == "2 threads \"io\", \"gc\" (7, 8)");
  CHECK(threads_text({{1, "w1"}, {2, "w2"}, {3, "w3"}, {4, "w4"}, {9, "w10"}}) ==
        "5 threads \"w*\" (1-4, 9)");
}

}  // namespace
}  // namespace stacksnap
