// The pure parts of sampling: the schedule, the choice of stop, the pause's spread, and /proc's
// text.
#include <doctest/doctest.h>

#include <random>

#include "core/text.h"
#include "os/procfs.h"
#include "profile/histogram.h"
#include "sampler/schedule.h"
#include "stops/skid.h"

using namespace stacksnap;
using namespace std::chrono_literals;

TEST_CASE("each round falls at an even chance within its own slot") {
  const Time start{5s};
  Schedule schedule(100, start, 1);
  std::array<int, 10> tenths{};
  for (int slot = 0; slot < 10'000; ++slot, schedule.advance()) {
    const Duration into = schedule.due() - start - slot * 10ms;
    REQUIRE((into >= 0ms && into < 10ms));
    ++tenths[into / 1ms];
  }
  for (const int count : tenths) CHECK(std::abs(count - 1000) < 150);
}

TEST_CASE("every slot is taken or missed, and none is made up") {
  std::mt19937 random(2);
  Time now{};
  Schedule schedule(1000, now, 2);
  int64_t slots = 0;
  for (int step = 0; step < 5000; ++step) {
    now = std::max(now, schedule.due()) + Duration(random() % (step % 10 == 0 ? 50'000'000 : 1000));
    slots += static_cast<int64_t>(schedule.skip_to(now));
    REQUIRE(now - schedule.due() <= 1ms);
    REQUIRE(schedule.due().time_since_epoch() / 1ms == slots);
    schedule.advance();
    ++slots;
  }
}

TEST_CASE("rounds in step stay near their slots, and fall evenly on a cycle of the same period") {
  std::mt19937 random(4);
  Time now{};
  Schedule schedule(100, now, 4);
  std::array<int, 10> tenths{};
  for (int slot = 0; slot < 20'000; ++slot, schedule.advance()) {
    const uint64_t rounds = Schedule::rounds_in_step(slot < 10'000 ? 2 : 8);
    if (!schedule.in_step()) schedule.keep_step(now, schedule.draw_step(now, rounds), rounds);
    const Duration since = schedule.due().time_since_epoch();
    REQUIRE(std::chrono::abs(since - slot * 10ms) < 30ms);
    ++tenths[since % 10ms / 1ms];
    now = schedule.due() + Duration(random() % 500'000);
    REQUIRE(schedule.skip_to(now) == 0);
  }
  for (const int count : tenths) CHECK(std::abs(count - 2000) < 150);
}

TEST_CASE("few samples skid, however often remote stops land on a call") {
  std::mt19937 random(3);
  for (const unsigned per_mille : {0, 2, 10, 30, 100, 420, 890}) {
    CAPTURE(per_mille);
    Skid skid;
    int landed = 0;
    int local = 0;
    for (int stop = 0; stop < 20'000; ++stop) {
      const bool on_call = !skid.prone() && random() % 1000 < per_mille;
      landed += on_call ? 1 : 0;
      local += skid.prone() ? 1 : 0;
      skid.prone() ? skid.stopped_locally() : skid.stopped_remotely(on_call);
    }
    CHECK(landed < 200);
    if (per_mille <= 2) CHECK(local < 2000);
  }
}

TEST_CASE("many short turns on a CPU show frequent calls, with no stop") {
  const auto prone_after = [](uint64_t turns, uint64_t ran_ns) {
    Skid skid;
    skid.note_schedstat({.ran_ns = 1000, .turns = 1},
                        {.ran_ns = 1000 + ran_ns, .turns = 1 + turns});
    return skid.prone();
  };
  CHECK(prone_after(2000, 50'000'000));
  CHECK_FALSE(prone_after(25, 99'000'000));  // it shares a CPU, by time slices
  CHECK_FALSE(prone_after(4, 100'000));      // those may be our own doing
}

TEST_CASE("quantiles are within a bucket of the truth") {
  std::mt19937_64 random(4);
  Histogram histogram;
  CHECK(histogram.quantile(0.5) == 0ns);
  std::vector<Duration> all(1000);
  for (Duration& time : all) histogram.add(time = Duration(random() >> (20 + random() % 44)));
  std::ranges::sort(all);
  for (const size_t rank : {1, 125, 500, 875, 1000}) {
    const Duration found = histogram.quantile(static_cast<double>(rank) / 1000);
    CHECK((found >= all[rank - 1] && found <= all[rank - 1] + all[rank - 1] / 32));
  }
}

TEST_CASE("a thread's name cannot shift the fields of stat") {
  std::string text = "7 (a) R 1 (b\n) D";
  for (int field = 4; field <= 52; ++field) text += " " + std::to_string(field);
  const Stat stat = parse_stat(text).value_or(Stat());
  CHECK(stat.name == "a) R 1 (b\n");
  CHECK(stat.state() == State::Uninterruptible);
  CHECK((stat.parent == 4 && stat.started == 22 && stat.stack_top == 28 && stat.cpu == 39));
  CHECK(!parse_stat("7 (a) R 1 2 3"));
}

TEST_CASE("the three forms of syscall") {
  CHECK(parse_syscall("running\n").value_or(SyscallInfo()).running);
  const SyscallInfo fault = parse_syscall("-1 0x7ff0 0x401000\n").value_or(SyscallInfo());
  CHECK((!fault.call && fault.sp == 0x7ff0 && fault.pc == 0x401000));
  const SyscallInfo call =
      parse_syscall("7 0x1 0x2 0x3 0x4 0x5 0x6 0x70 0x80\n").value_or(SyscallInfo());
  CHECK((call.call == Call{7, {1, 2, 3, 4, 5, 6}} && call.sp == 0x70 && call.pc == 0x80));
  CHECK(!parse_syscall("7 0x1 0x2"));
}

TEST_CASE("clean text is printable, and stays as it is") {
  CHECK(clean_text("größe→𝄞") == "größe→𝄞");
  CHECK(clean_text("a\x1b\n\x7f\xff\xc2\x9b\xc0\x80") == R"(a\x1b\x0a\x7f\xff\xc2\x9b\xc0\x80)");
  std::mt19937 random(5);
  for (int attempt = 0; attempt < 2000; ++attempt) {
    std::string bytes(random() % 12, 0);
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string clean = clean_text(bytes);
    REQUIRE(std::ranges::none_of(clean, [](unsigned char c) { return c < ' ' || c == 0x7f; }));
    REQUIRE(clean_text(clean) == clean);
  }
}
