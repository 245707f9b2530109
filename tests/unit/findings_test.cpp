#include "findings/findings.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "core/runtime.h"
#include "core/text.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// "main work read": outermost first. The last frame of a sleeper is the C library's.
StackId stack_of(Stacks& stacks, std::string_view names, bool sleeps) {
  static const auto kLibc = std::make_shared<ModuleInfo>(ModuleInfo{.name = "libc.so.6"});
  static const auto kJvm = std::make_shared<ModuleInfo>(ModuleInfo{.name = "libjvm.so"});
  StackId stack = kEmptyStack;
  while (!names.empty()) {
    Frame frame{.name = std::string(take_word(names))};
    if (sleeps && names.empty()) frame.module = kLibc;
    if (frame.name.starts_with("Safepoint")) frame.module = kJvm;
    stack = stacks.push(stack, stacks.intern(frame));
  }
  return stack;
}

struct Act {
  std::string_view stack;
  std::optional<Wait> wait;  // none if it runs
  Duration length{};
  bool has_cpu = true;
  bool is_runtimes_own = false;
};

// What a thread does next, given the time.
using Behaviour = std::function<Act(Duration)>;

Wait in(const char* call, Endpoint endpoint = Endpoint::Unknown, const char* on = "it") {
  return {.call = call,
          .on = endpoint == Endpoint::Unknown ? "" : on,
          .kind = kind_of_call(call),
          .endpoint = endpoint};
}

Wait for_mutex(Tid holder, Address address) {
  return {.call = "futex",
          .on = "mutex",
          .kind = CallKind::Futex,
          .identity = address,
          .held = Held::Mutex,
          .holder = holder};
}

// Samples threads 1, 2... as the tracer would, at a random moment of each slot.
class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed) {}

  Duration around(Duration mean) {
    return Duration(static_cast<int64_t>(std::exponential_distribution()(random_) * mean.count()));
  }

  // The last thread's samples come `lag` rounds late.
  Findings run(Duration length, const std::vector<Behaviour>& lives, size_t lag = 0) {
    std::vector<Course> courses(lives.size());
    std::deque<std::pair<SampleOrigin, Sample>> late;
    const auto deliver = [&](const SampleOrigin& origin, Sample sample) {
      sample.origin = &origin;
      finder_.add(sample);
    };
    for (uint64_t round = 1; round * 10ms <= length; ++round) {
      const Duration now = (round - 1) * 10ms + Duration(random_() % 10'000'000);
      for (size_t i = 0; i < lives.size(); ++i) {
        const Course& course = courses[i].advance(now, lives[i]);
        const Act& act = course.act;
        const SampleOrigin origin{.identity = {.pid = 1, .tid = static_cast<Tid>(i + 1)},
                                  .state = act.wait ? State::Sleeping : State::Running,
                                  .wait = act.wait,
                                  .is_runtimes_own = act.is_runtimes_own};
        const Sample sample{stack_of(stacks_, act.stack, act.wait.has_value()),
                            1,
                            nullptr,
                            {round, 1000s + now},
                            course.cpu};
        if (i + 1 < lives.size()) deliver(origin, sample);
        if (i + 1 == lives.size()) late.emplace_back(origin, sample);
      }
      for (; late.size() > lag; late.pop_front()) deliver(late[0].first, late[0].second);
    }
    for (const auto& [origin, sample] : late) deliver(origin, sample);
    return finder_.finish();
  }

  std::string name(PathId path) const {
    return path == 0 ? "" : finder_.paths().innermost(path).name;
  }

 private:
  struct Course {
    Course& advance(Duration to, const Behaviour& life) {
      while (now < to) {
        if (act.length <= 0ns) {
          act = life(now);
          cpu.ran += 1us;
        }
        const Duration part = std::min(act.length, to - now);
        if (!act.wait) (act.has_cpu ? cpu.ran : cpu.queued) += part;
        act.length -= part;
        now += part;
      }
      return *this;
    }

    Act act;
    Duration now{};
    CpuTimes cpu{1ms, 0ns};
  };

  std::mt19937_64 random_;
  Stacks stacks_;
  Finder finder_{stacks_, [](const Stall&) {}};
};

// An event loop that does `odd` once in each `period`.
Behaviour loop(Simulation& simulation, Duration work, Duration rest, const Act& odd = {},
               Duration period = 1h) {
  return [=, &simulation, polls = false, due = period](Duration now) mutable -> Act {
    if ((polls = !polls))
      return {"main loop epoll_wait", in("epoll_wait"), simulation.around(rest)};
    if (now < due) return {"main loop serve", {}, simulation.around(work)};
    due += period;
    return odd;
  };
}

TEST_CASE("one sample is judged by its call, what that is on, and the libraries on its stack") {
  const std::tuple<const char*, Wait, Doing> cases[] = {
      {"worker queue_pop cond_wait", in("futex"), Doing::Idle},
      {"handle_connections wait_for_work cond_wait", in("futex"), Doing::Idle},
      {"worker handle_request db_get cond_wait", in("futex"), Doing::Idle},
      {"main handle_events nanosleep", in("nanosleep"), Doing::Idle},
      {"main serve wait_for_result cond_wait", in("futex"), Doing::Idle},
      {"main lock_free_pop cond_wait", in("futex"), Doing::Idle},
      {"main serve read", in("read", Endpoint::Pipe, "/run/tcpdump.fifo"), Doing::Idle},
      {"main gmtime_r __lll_lock_wait_private", in("futex"), Doing::Blocked},
      {"worker fetch std::future<int>::get", in("futex"), Doing::Blocked},
      {"main serve read_client epoll_wait", in("epoll_wait"), Doing::Idle},
      {"main serve WaitOnLock WaitLatch epoll_wait", in("epoll_wait"), Doing::Blocked},
      {"main unlock_and_block clock_tick nanosleep", in("nanosleep"), Doing::Idle},
      {"main serve read", in("read", Endpoint::Accepted), Doing::Idle},
      {"main serve read", in("read", Endpoint::Outgoing), Doing::Blocked},
      {"main serve poll", in("poll", Endpoint::Outgoing), Doing::Blocked},
      {"main serve write", in("write", Endpoint::Pipe), Doing::Blocked},
      {"main serve fsync", in("fsync", Endpoint::File), Doing::Blocked},
      {"main accept", in("accept4"), Doing::Idle},
      {"runtime.stopm runtime.lock2 runtime.futex", in("futex"), Doing::Idle},
      {"worker futex", for_mutex(0, 8), Doing::Blocked}};
  for (const auto& one : cases) {
    const std::string names = std::get<0>(one);
    Stacks stacks;
    const SampleOrigin origin{.state = State::Sleeping, .wait = std::get<Wait>(one)};
    CHECK_MESSAGE(
        judge(call_path(stacks, stack_of(stacks, names, true)), origin.state, origin.wait).doing ==
            std::get<Doing>(one),
        names);
  }
}

TEST_CASE("a steady loop has no stall, however busy") {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Simulation simulation(seed);
    const Duration rest = 20us * (1 << seed);
    CHECK(simulation.run(20s, {loop(simulation, 2ms, rest)}).stalls.empty());
  }
}

TEST_CASE("a loop's stalls are counted and timed, however busy it is between them") {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    Simulation simulation(seed);
    const Behaviour life =
        loop(simulation, 1ms, 50us * (1 << seed), {"main loop scan", {}, 300ms}, 3s);
    const Findings found = simulation.run(14s, {life});
    REQUIRE(found.stalls.size() == 1);
    const StallGroup& group = found.stalls[0];
    CHECK(group.count == 4);
    CHECK(simulation.name(group.longest.at.path) == "scan");
    CHECK(seconds(group.total) == doctest::Approx(1.2).epsilon(0.1));
    CHECK(seconds(group.period().value_or(0s)) == doctest::Approx(3).epsilon(0.05));
  }
}

TEST_CASE("time without a CPU is told as that, and is no stall") {
  Simulation simulation(1);
  const Behaviour life = loop(simulation, 1ms, 9ms, {"main loop scan", {}, 500ms, false}, 2s);
  const Findings found = simulation.run(9s, {life});
  CHECK(found.stalls.empty());
  CHECK(seconds(found.cpu.queued) == doctest::Approx(2).epsilon(0.02));
}

TEST_CASE("waits that are long by habit are no stalls") {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    Simulation simulation(seed);
    const auto client = [&, turn = 0](Duration) mutable -> Act {
      if (++turn % 2 == 0) return {"worker pop cond_wait", in("futex"), simulation.around(20ms)};
      return {"worker query read", in("read", Endpoint::Outgoing),
              seed % 2 == 0 ? 150ms : simulation.around(25ms)};
    };
    CHECK(simulation.run(20s, {client}).stalls.empty());
  }
}

TEST_CASE("a run of short waits for a lock is no stall, and one long wait is") {
  for (const Duration each : {Duration(2ms), Duration(300ms)}) {
    Simulation simulation(1);
    const auto backend = [&, turn = 0](Duration now) mutable -> Act {
      if (now > 5s && now < 5300ms) return {"main serve take_lock poll", in("poll"), each};
      if (++turn % 2 == 0) return {"main serve", {}, 1ms};
      return {"main fetch epoll_wait", in("epoll_wait"), 5ms};
    };
    CHECK(simulation.run(6s, {backend}).stalls.size() == (each == 2ms ? 0 : 1));
  }
}

TEST_CASE("a pause of the runtime is a stall only in the program's threads") {
  for (const bool is_runtimes : {false, true}) {
    Simulation simulation(1);
    const auto life = [&, turn = 0](Duration now) mutable -> Act {
      if (now > 5s && now < 5300ms)
        return {"main work SafepointSynchronize::block wait", in("futex"), 300ms, true,
                is_runtimes};
      if (++turn % 2 == 0) return {"main work", {}, 1ms, true, is_runtimes};
      return {"main fetch epoll_wait", in("epoll_wait"), 5ms, true, is_runtimes};
    };
    CHECK(simulation.run(6s, {life}).stalls.size() == (is_runtimes ? 0 : 1));
  }
}

TEST_CASE("a wait that is seen once does not make the usual one blocked") {
  Simulation simulation(1);
  const auto server = [turn = 0](Duration) mutable -> Act {
    if (++turn == 200) return {"main fetch recv", in("recvfrom", Endpoint::Accepted), 20ms};
    if (turn % 2 == 0) return {"main serve", {}, 1ms};
    return {"main fetch await epoll_wait", in("epoll_wait"), 9ms};
  };
  CHECK(simulation.run(5s, {server}).blocked == 0);
}

TEST_CASE("a wait is set against what its holder did in that round, however late that comes") {
  const Wait queued = for_mutex(2, 8);
  const auto holds = [](Duration now) { return now >= 2s && now < 2500ms; };
  const Behaviour waiter = [&](Duration now) {
    return holds(now) ? Act{"worker futex", queued, 500ms} : Act{"worker compute", {}, 100ms};
  };
  const Behaviour holder = [&](Duration now) {
    return Act{holds(now) ? "main rebuild" : "main other", {}, 100ms};
  };
  for (const size_t lag : {0, 3, 30}) {
    Simulation simulation(lag);
    const Findings found = simulation.run(4s, {waiter, holder}, lag);
    REQUIRE(found.blockages.size() == 1);
    REQUIRE(found.blockages[0].holders.size() == 1);
    CHECK(found.blockages[0].holders[0].share.samples == 50);
    CHECK(simulation.name(found.blockages[0].holders[0].share.path) == "rebuild");
    REQUIRE(found.stalls.size() == 1);
    CHECK(found.stalls[0].longest.holder == 2);
    CHECK(found.running + found.blocked + found.idle == 800);
  }
}

TEST_CASE("stalls on two locks with the same text keep their own holders") {
  const auto holds = [](Duration now) { return now >= 2s && now < 2500ms; };
  const auto waiter = [&](Tid holder) -> Behaviour {
    return [=](Duration now) {
      return holds(now) ? Act{"worker futex", for_mutex(holder, Address{64} * holder), 500ms}
                        : Act{"worker compute", {}, 100ms};
    };
  };
  const auto holder = [](const char* stack) -> Behaviour {
    return [=](Duration) { return Act{stack, {}, 100ms}; };
  };
  Simulation simulation(1);
  const Findings found =
      simulation.run(4s, {waiter(3), waiter(4), holder("main index"), holder("main flush")});
  REQUIRE(found.stalls.size() == 2);
  for (const StallGroup& group : found.stalls) {
    REQUIRE(group.longest.threads.size() == 1);
    CHECK(group.longest.holder == group.longest.threads.begin()->first + 2);
  }
}

TEST_CASE("core:: is a library only in Rust") {
  for (const Runtime* language : {runtime_called("rust"), runtime_called("none")}) {
    Stacks stacks;
    StackId stack = stack_of(stacks, "main", false);
    for (const char* name : {"core::Engine::run", "core::Engine::hot"}) {
      stack = stacks.push(stack, stacks.intern({.name = name, .language = language}));
    }
    CHECK(call_path(stacks, stack).own == (language != nullptr ? 1 : 3));
  }
}

TEST_CASE("each main path has the samples that lie in it and in no deeper one") {
  const Frame frames[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}};
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    Paths paths;
    PathCounts counts;
    for (int i = 0; i < 30; ++i) {
      CallPath path;
      for (size_t depth = random() % 5; depth > 0; --depth)
        path.frames.push_back(&frames[random() % 3]);
      counts[paths.intern(path)] += 1 << random() % 8;
    }
    const size_t most = 1 + random() % 6;
    PathCounts claimed;
    for (const PathShare& share : main_paths(paths, counts, most, 10))
      claimed[share.path] = share.samples;
    CHECK(claimed.size() <= most);
    PathCounts expected;
    for (const auto& [leaf, samples] : counts) {
      PathId path = leaf;
      while (path != 0 && !claimed.contains(path)) path = paths.parent(path);
      if (path != 0) expected[path] += samples;
    }
    CHECK(claimed == expected);
  }
}

}  // namespace
}  // namespace stacksnap
