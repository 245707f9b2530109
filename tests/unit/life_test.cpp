// The rules of a thread's life, played against a model of the kernel in random orders.
#include "stops/life.h"

#include <doctest/doctest.h>

#include <csignal>
#include <random>
#include <set>

using namespace stacksnap;
using Kind = Event::Kind;
using ptrace::Resume;

namespace {

// One thread as the kernel has it. Any stop answers an interrupt that was pending when it began.
struct Model {
  std::mt19937 random;
  bool stay = true;
  Life life;

  std::optional<Event> stop;  // reported, and not yet served
  bool attached = true;
  bool interrupt_pending = false;
  bool listening = false;
  bool until_call = false;
  bool exiting = false;
  bool gone = false;

  uint64_t rounds = 0;
  std::multiset<uint64_t> owed, accounted;
  int stops = 0, resumes = 0, signals_sent = 0, signals_delivered = 0;

  bool chance(unsigned one_in) { return random() % one_in == 0; }

  void enter(Kind kind, int signal = 0) {
    stop = Event{kind, 1, signal};
    interrupt_pending = listening = false;
    stops += kind == Kind::Gone ? 0 : 1;
    signals_sent += signal != 0 ? 1 : 0;
  }

  void run() {
    if (stop || !attached) return;
    if (exiting || chance(200)) return enter(Kind::Gone);
    if (listening) return enter(interrupt_pending ? Kind::GroupStop : Kind::Trap);
    if (interrupt_pending && !chance(4)) return enter(Kind::Trap);
    if (until_call && !chance(4)) return enter(Kind::Call);
    if (chance(100)) return enter(Kind::Exiting);
    constexpr Kind kOthers[] = {Kind::Signal, Kind::Birth, Kind::Exec, Kind::GroupStop, Kind::Trap};
    const Kind kind = kOthers[random() % 5];
    enter(kind, kind != Kind::Signal ? 0 : chance(2) ? SIGUSR1 : SIGTSTP);
  }

  void take_round() {
    if (life.may_interrupt()) {
      REQUIRE(!until_call);
      life.interrupted(chance(4));
      attached = interrupt_pending = true;
    }
    if (!life.awaited()) return;
    life.owe({++rounds});
    owed.insert(rounds);
  }

  void account(const std::vector<Round>& settled) {
    for (const Round& round : settled) accounted.insert(round.number);
  }

  void serve() {
    if (!stop) return;
    const Event event = *stop;
    stop.reset();
    Reaction reaction = life.react(event, stay);
    account(reaction.counted);
    account(reaction.lost);
    gone = event.kind == Kind::Gone;
    REQUIRE(reaction.resume.has_value() == !gone);
    REQUIRE((gone ? reaction.counted : reaction.lost).empty());
    if (reaction.repair == Repair::Any && chance(3)) life.replay(reaction);
    if (!reaction.resume) return;

    ++resumes;
    signals_delivered += reaction.signal != 0 && reaction.signal == event.signal ? 1 : 0;
    const Resume how = reaction.resume.value_or(Resume::Continue);
    // Only these two leave a thread that job control has stopped as it is.
    if (event.kind == Kind::GroupStop) REQUIRE(how == (stay ? Resume::Listen : Resume::Detach));
    REQUIRE((how != Resume::Listen || event.kind == Kind::GroupStop));
    REQUIRE((how != (stay ? Resume::Detach : Resume::Continue)));
    listening = how == Resume::Listen;
    until_call = how == Resume::UntilCall;
    attached = how != Resume::Detach;
    interrupt_pending = interrupt_pending && attached;
    exiting = event.kind == Kind::Exiting;
  }
};

}  // namespace

TEST_CASE("every stop is resumed once, and every owed round is counted or lost") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Model model{.random = std::mt19937(seed), .stay = seed % 3 != 0};
    if (seed % 3 == 1) {
      model.life.born();
      model.enter(Kind::Trap);
    }
    for (int step = 0; step < 300 && !model.gone; ++step) {
      const auto action = model.random() % 10;
      if (action < 3) model.run();
      if (action >= 3 && action < 6) model.take_round();
      if (action >= 6 && action < 9) model.serve();
      if (action == 9) model.account(model.life.settle());  // it was peeked instead
      // Nothing is owed to a stop that will never come.
      if (model.life.owed() > 0) REQUIRE((model.stop || model.interrupt_pending));
    }
    model.serve();
    model.account(model.life.settle());
    REQUIRE(model.resumes == model.stops);
    REQUIRE(model.signals_delivered == model.signals_sent);
    REQUIRE(model.accounted == model.owed);
  }
}

TEST_CASE("a timed wait is restarted only after our own stop of a running thread") {
  Life life;
  CHECK(life.react({Kind::Trap}, true).repair == Repair::Untimed);
  CHECK(life.react({Kind::Signal, 1, SIGCHLD}, true).repair == Repair::Untimed);
  CHECK(life.react({Kind::Signal, 1, SIGSTOP}, true).repair == Repair::None);
  life.interrupted(true);
  CHECK(life.react({Kind::Trap}, true).repair == Repair::Untimed);
  life.interrupted(false);
  CHECK(life.react({Kind::Trap}, true).repair == Repair::Any);

  // It was in another stop already, so our trap comes after that one.
  life.interrupted(false);
  life.react({Kind::Birth}, true);
  CHECK(life.react({Kind::Trap}, true).repair == Repair::Any);

  life.react({Kind::GroupStop}, true);
  CHECK(life.react({Kind::Trap}, true).repair == Repair::None);
}
