// The policy on a simulated machine, where each thread's true time is known.
#include "sampler/policy.h"

#include <doctest/doctest.h>

#include <random>
#include <utility>

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// Threads that work and sleep in turn, each for a random time with this mean, in seconds.
struct Kind {
  size_t threads = 0;
  double work = 0;  // none for one that always sleeps
  double sleep = 0;
  double true_samples = 0;
  double samples = 0;
};

class Machine {
 public:
  // A stop from the thread's own CPU, and a look at a sleeper, as `make bench` has them.
  Duration stop_cost = 160us;
  Duration look_cost = 5us;

  Machine(std::vector<Kind> some, uint64_t seed) : kinds(std::move(some)), random_(seed) {
    for (Kind& kind : kinds) {
      for (size_t i = 0; i < kind.threads; ++i) {
        threads_.push_back({&kind, {.phase = static_cast<uint32_t>(random_()), .must_look = true}});
        threads_.back().runs =
            std::bernoulli_distribution(kind.work / (kind.work + kind.sleep))(random_);
        threads_.back().until = draw(threads_.back());
      }
    }
  }

  // Returns the time that a round took, on average in the second half.
  Duration run(uint64_t rounds) {
    Duration spent{};
    for (uint64_t round = 1; round <= rounds; ++round) {
      const Duration took = take(round);
      if (round > rounds / 2) spent += took;
    }
    return spent / (rounds / 2);
  }

  std::vector<Kind> kinds;

 private:
  struct Thread {
    Kind* kind;
    History history;
    bool runs = false;
    double until = 0;
    bool has_run = false;
    bool seen_running = false;
  };

  double draw(const Thread& thread) {
    if (thread.kind->work == 0 || thread.kind->sleep == 0) return 1e9;
    return std::exponential_distribution()(random_) *
           (thread.runs ? thread.kind->work : thread.kind->sleep);
  }

  Duration take(uint64_t round) {
    const double now =
        (static_cast<double>(round) + std::uniform_real_distribution()(random_)) / 100;
    size_t active = 0;
    bool clock_moved = false;
    for (Thread& thread : threads_) {
      for (thread.has_run |= thread.runs; thread.until < now; thread.has_run = true) {
        thread.runs = !thread.runs;
        thread.until += draw(thread);
      }
      active += thread.history.quiet ? 0 : 1;
      clock_moved = clock_moved || (thread.history.quiet && thread.has_run);
    }
    const Time time(1h + Duration(static_cast<int64_t>(now * 1e9)));
    policy_.begin_round(
        {round, time, 100, active, threads_.size() - active, budget_.stride(active)});
    if (policy_.asks_clock()) {
      policy_.note_clock(clock_moved ? Policy::Verdict::Woke : Policy::Verdict::SurelySlept);
    }
    Duration took[2] = {};
    size_t looks = 0;
    for (Thread& thread : threads_) {
      if (policy_.is_due(thread.history)) {
        took[thread.history.quiet ? 1 : 0] += thread.runs ? stop_cost : look_cost;
        looks += thread.history.quiet ? 0 : 1;
        thread.history.must_look = false;
        thread.seen_running = thread.runs;
        policy_.note_look(thread.history,
                          {std::exchange(thread.has_run, false) || thread.runs, !thread.runs});
      }
      thread.kind->samples += thread.seen_running ? 1 : 0;
      thread.kind->true_samples += thread.runs ? 1 : 0;
    }
    budget_.note(looks, took[0]);
    return took[0] + took[1];
  }

  std::mt19937_64 random_;
  std::vector<Thread> threads_;
  Policy policy_;
  Budget budget_{100};
};

// Adds up the runs of several seeds, since one has too few brief jobs.
void check_shares(const std::vector<Kind>& kinds, Duration stop_cost, uint64_t seeds,
                  double margin) {
  std::vector<Kind> sums = kinds;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Machine machine(kinds, seed);
    machine.stop_cost = stop_cost;
    machine.run(1000);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].samples += machine.kinds[i].samples;
      sums[i].true_samples += machine.kinds[i].true_samples;
    }
  }
  for (const Kind& kind : sums) {
    CAPTURE(kind.work);
    CHECK(kind.samples == doctest::Approx(kind.true_samples).epsilon(margin));
  }
}

TEST_CASE("each kind of thread gets its true time, whatever a stop costs") {
  for (const Duration cost : {10us, 160us, 2000us}) {
    CAPTURE(cost.count());
    check_shares({{20, 1, 0}, {40, 0.001, 0.004}, {40, 0.3, 0.3}, {50, 0, 1}}, cost, 2, 0.03);
  }
}

TEST_CASE("a pool's jobs get their time, brief or long") {
  check_shares({{400, 0.002, 0.4}, {100, 0.2, 3}}, 160us, 3, 0.08);
  check_shares({{600, 0.03, 10}}, 160us, 4, 0.08);
}

TEST_CASE("sleepers cost nothing, and a rare wake among them is seen in its round") {
  Machine machine({{1000, 0, 1}, {1, 0.03, 3}}, 1);
  CHECK(machine.run(2000) < 20us);
  CHECK(machine.kinds[1].true_samples > 0);
  CHECK(machine.kinds[1].samples == machine.kinds[1].true_samples);
}

TEST_CASE("a round keeps within its budget, however many CPUs are busy") {
  for (const size_t cpus : {16, 64, 256}) {
    Machine machine({{cpus / 2, 1, 0}, {cpus, 0.002, 0.002}}, cpus);
    const Duration round = machine.run(2000);
    MESSAGE(cpus << " CPUs: " << round / 1us << " µs a round, and "
                 << 100 * machine.kinds[1].samples / machine.kinds[1].true_samples
                 << "% of the true time");
    CHECK(round < 2300us);
    CHECK(machine.kinds[1].samples == doctest::Approx(machine.kinds[1].true_samples).epsilon(0.03));
  }
}

}  // namespace
}  // namespace stacksnap
