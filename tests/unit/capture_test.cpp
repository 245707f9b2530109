// The pure parts of a capture: the choice of way, the size of a copy, the rest of a transfer.
#include <doctest/doctest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "sampler/activity.h"
#include "sampler/channel.h"
#include "sampler/stack_extent.h"
#include "stops/transfer.h"
#include "targets/per_thread.h"
#include "targets/roster.h"

using namespace stacksnap;

namespace {

// A thread as it really is, and what the worker has of it.
struct World {
  std::mt19937 random;
  Activity activity;
  Schedstat schedstat{1, 1, 1};
  State state = State::Sleeping;
  int stack = 0;
  uint64_t replay = 0;
  uint64_t replays = 0;
  int snapshot = -1;

  bool chance(unsigned one_in) { return random() % one_in == 0; }

  void move() {
    if (state != State::Running && chance(5)) state = State::Running;  // woken, but with no CPU yet
    if (state != State::Running || chance(3)) return;
    ++schedstat.turns;
    if (replay == 0 || chance(4)) {
      ++stack;
      replay = chance(4) ? ++replays : 0;
    }
    state = chance(2) ? State::Running : State::Sleeping;
  }

  void capture(std::optional<Schedstat> holds_while) {
    // With --on-cpu or --off-cpu, the worker does not get them all.
    const bool delivered = !chance(5);
    if (delivered) snapshot = stack;
    activity.saw({state, delivered, delivered ? holds_while : std::nullopt, replay});
  }
};

}  // namespace

TEST_CASE("a reuse is always of the true stack, and no sleeper is ever stopped") {
  std::array<int, 5> chosen{};
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    World world{std::mt19937(seed)};
    for (int round = 0; round < 200; ++round) {
      world.move();
      Evidence now{.stop_awaited = world.chance(10),
                   .owed_rounds = world.chance(10),
                   .replay = world.replay,
                   .schedstat = world.schedstat,
                   .state = seed % 2 == 0 ? std::optional(world.state) : std::nullopt,
                   .may_stop = !world.chance(5)};
      Way way = choose_way(world.activity, now);
      REQUIRE((way == Way::Defer) == now.stop_awaited);
      REQUIRE((way != Way::Stop && way != Way::Unseen));
      if (way == Way::Reuse) REQUIRE(!now.owed_rounds);
      if (way == Way::Peek && world.state == State::Running) {
        now.running = true;
        way = choose_way(world.activity, now);
        REQUIRE((way != Way::Peek && way != Way::Defer));
      }
      ++chosen.at(static_cast<size_t>(way));
      if (way == Way::Reuse) REQUIRE(world.snapshot == world.stack);
      if (way == Way::Stop) REQUIRE((now.may_stop && world.replay == 0));
      if (way == Way::Peek) world.capture(world.schedstat);
      if (way == Way::Stop) world.capture(std::nullopt);
      if (way == Way::Unseen) world.activity.saw({State::Running, true});
    }
  }
  for (const int count : chosen) CHECK(count > 500);
}

TEST_CASE("a thread that has not run costs no peek, unless what is asked of it has changed") {
  const Schedstat still{5, 5, 5};
  Activity activity;
  activity.saw({State::Sleeping, true, still});
  CHECK(choose_way(activity, {.schedstat = still}) == Way::Reuse);
  CHECK(choose_way(activity, {.schedstat = still, .state = State::Running}) == Way::Reuse);
  CHECK(choose_way(activity, {.schedstat = still, .state = State::Stopped}) == Way::Peek);
  activity.saw({State::Sleeping, false, still});
  CHECK(choose_way(activity, {.schedstat = still, .state = State::Running}) == Way::Peek);
  activity.note_preempted_by_us(still);
  CHECK(choose_way(activity, {.schedstat = still}) == Way::Defer);
}

TEST_CASE("a thread starts afresh in the slot of another") {
  TraceCounts counts;
  Roster roster(counts);
  PerThread<Activity> activities;
  Process& process = roster.add_process(1, Attachment::Stay);
  roster.add(process, 1);
  Thread& first = roster.add(process, 2);
  const uint32_t slot = first.slot;
  activities[first].saw({State::Running, true, std::nullopt, 1});
  const Evidence in_replay{.replay = 1, .running = true};
  CHECK(choose_way(activities[first], in_replay) == Way::Reuse);
  roster.remove(first);
  roster.sweep();
  const Thread& second = roster.add(process, 3);
  REQUIRE(second.slot == slot);
  CHECK(choose_way(activities[second], in_replay) == Way::Unseen);
}

TEST_CASE("copies of a fiber come to fit it, however late the hints") {
  std::mt19937 random(6);
  for (int attempt = 0; attempt < 300; ++attempt) {
    const size_t depth = 1000 + (random() % (8 << 20) >> random() % 9);
    const size_t lateness = random() % 100;
    CAPTURE(depth);
    StackExtent extent;
    std::vector<Hint> queued;
    for (int sample = 0; sample < 600; ++sample) {
      // At worst, all of the heap looks like a stack.
      const size_t copied = extent.heap_limit();
      REQUIRE(copied <= std::max(kSmallCopy, 8 * depth));
      queued.push_back({.kind = copied < depth ? Hint::Kind::Cut : Hint::Kind::Enough,
                        .in_heap = true,
                        .copied = copied,
                        .depth = std::min(depth, copied)});
      if (queued.size() <= lateness) continue;
      for (const Hint& hint : std::exchange(queued, {})) extent.learn(hint);
    }
    REQUIRE(extent.heap_limit() >= depth);
    REQUIRE(extent.heap_limit() <= std::max<size_t>(32 << 10, 2 * depth));
  }
}

TEST_CASE("what is queued is counted until the worker has done with it") {
  Channel channel(false);
  const size_t empty = channel.room();
  Capture capture;
  capture.snapshot.stacks.push_back({0, std::vector<uint8_t>(1 << 20)});
  int queued = 0;
  for (; !channel.behind(); ++queued) channel.charge(bytes_in(capture));
  CHECK((queued > 16 && queued < 32));
  channel.discharge(queued * bytes_in(capture));
  CHECK(channel.room() == empty);
}

TEST_CASE("the continuations of a vector move each byte once, wherever it is cut") {
  const ProcessMemory memory(getpid());
  std::mt19937 random(7);
  for (int attempt = 0; attempt < 500; ++attempt) {
    std::vector<uint8_t> data(200);
    std::iota(data.begin(), data.end(), 0);
    std::vector<iovec> pieces;
    for (size_t at = 0; at < data.size(); at += pieces.back().iov_len) {
      pieces.push_back({&data[at], std::min<size_t>(random() % 4 * 20, data.size() - at)});
    }
    const msghdr header{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const bool by_header = attempt % 2 == 0;
    const Call call =
        by_header ? Call{SYS_sendmsg, {1, std::bit_cast<Address>(&header)}}
                  : Call{SYS_writev, {1, std::bit_cast<Address>(pieces.data()), pieces.size()}};
    const Transfer transfer = read_transfer(call, memory).value_or(Transfer());
    REQUIRE(transfer.size == data.size());

    std::array<uint64_t, kScratchSize / sizeof(uint64_t)> scratch{};
    for (uint64_t done = 1 + random() % 100; done < data.size();) {
      const Continuation next =
          continuation(transfer, done, std::bit_cast<Address>(scratch.data()));
      REQUIRE(next.call.number == call.number);
      REQUIRE(next.scratch.size() <= scratch.size());
      std::ranges::copy(next.scratch, scratch.begin());
      std::vector<uint8_t> moved;
      for (const iovec& piece : read_transfer(next.call, memory).value_or(Transfer()).pieces) {
        const auto* bytes = static_cast<uint8_t*>(piece.iov_base);
        moved.insert(moved.end(), bytes, bytes + piece.iov_len);
      }
      REQUIRE((moved.size() == next.size && next.size > 0));
      REQUIRE(std::memcmp(moved.data(), &data[done], moved.size()) == 0);
      done += 1 + random() % next.size;
    }
  }
}
