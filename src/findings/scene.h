// Who waits for what as a run ends, and what the run has counted. Every finding is a pure function
// of this, so a recording gives the live answer, and a dump is the same with one round.
#pragma once

#include <map>
#include <set>

#include "findings/ledger.h"
#include "findings/stalls.h"
#include "os/cgroup.h"
#include "profile/survey.h"

namespace stacksnap {

// A wait that has lasted this long is not the ordinary course of work.
constexpr Duration kLongWait = std::chrono::seconds(1);

// A thread, or several threads or tasks that are alike.
struct Actor {
  enum class Kind : uint8_t { Thread, Process, Task, Connection };  // a process has just one thread

  Kind kind = Kind::Thread;
  uint64_t count = 1;
  Pid pid = 0;
  Tid tid = 0;
  std::string process;
  std::string name;
  std::string_view noun;  // of a task
  bool sampled = true;
  bool is_runtimes_own = false;

  ThreadPlace place;
  PlaceId place_id = 0;
  PathId function = 0;  // of the program's own, that a running one is mostly in
  Frame site;           // the innermost of the program's own, with its line
  std::string request;  // that it serves
  std::optional<Wait> wait;
  std::vector<Address> may_hold;  // locks that its stack or its code refers to

  Duration since{};  // when it began to wait there, or to run without a break; 0 if unknown
  bool since_is_bound = false;  // or earlier
  bool stays = false;           // at this place for long, though it may wake now and then
  bool is_long = false;
  bool is_trouble = false;                 // it has been kept from its work for long
  std::optional<Connections> connections;  // that it waits on

  const Judgement& judgement() const { return place.judgement; }
  Awaited awaited() const { return place.cause.awaited; }
  bool freezes_loop() const {
    return judgement().context == Meaning::Callback && kind != Kind::Task;
  }
  bool reads_from_client() const {
    return wait && wait->kind == CallKind::Read && wait->endpoint == Endpoint::Accepted;
  }
  bool connects() const { return connections && connections->kind == Connections::Kind::Connect; }
  bool runs() const { return judgement().doing == Doing::Running; }
  bool is_blocked() const { return judgement().doing == Doing::Blocked; }
  bool is_idle() const { return judgement().doing == Doing::Idle; }
  bool is_deadlocked() const { return wait && wait->deadlock; }
  bool has_timeout() const { return wait && wait->timed; }
  Tid holder() const { return wait ? wait->holder : 0; }
};

// A sample of a running thread may land at the end of a call.
struct CallResults {
  uint64_t all = 0;
  std::map<int, uint64_t> failed;  // by errno
};

// Of one process.
struct Tallies {
  std::string name;
  uint64_t active = 0;
  std::map<PlaceId, uint64_t> active_at;
  std::map<const Runtime*, uint64_t> unread;  // samples in a runtime whose frames are missing
  uint64_t collecting = 0;                    // rounds
  uint64_t collected_in = 0;                  // the last of those
  std::map<PlaceId, uint64_t> collectors;     // samples
};

// Of the tasks at one place.
struct TaskTrend {
  uint64_t first = 0;  // in the first survey
  uint64_t last = 0;
  uint64_t sum = 0;
  uint64_t surveys = 0;  // that had any
  uint64_t rises = 0;    // from one to the next
};

struct Scene {
  const Places* places = nullptr;
  Duration now{};  // Unix time
  Duration elapsed{};
  Duration period{};  // what a sample stands for; 0 if there was one round
  uint64_t rounds = 0;
  std::vector<Actor> actors;
  std::map<Pid, Tallies> processes;

  uint64_t running = 0;  // samples
  uint64_t blocked = 0;
  uint64_t idle = 0;
  uint64_t stackless = 0;                // of the running ones
  CpuTimes cpu;                          // during the run
  std::optional<Throttling> throttling;  // during the run, of the cgroup that had the most
  std::vector<StallGroup> stalls;
  std::vector<Blockage> blockages;
  std::map<std::pair<PlaceId, std::string>, CallResults> calls;

  std::shared_ptr<const Survey> first_survey = std::make_shared<Survey>();
  std::shared_ptr<const Survey> survey = first_survey;  // the last
  uint64_t surveys = 0;
  std::map<std::pair<Pid, PlaceId>, TaskTrend> tasks;  // and with no place, a process's threads
  std::map<Pid, Rival> rivals;
  std::map<std::pair<Pid, std::string>, Duration> queues_since;  // listeners that have had one

  Duration age(const Actor& actor) const {
    return actor.since == Duration() ? Duration() : std::max(now - actor.since, Duration());
  }
};

// Adds what the last survey shows to the threads, and settles who is in trouble.
void complete(Scene& scene, Places& places);

// One link of a chain: who waits, and how they hold up the one before.
struct Link {
  enum class Is : uint8_t { First, Holder, OtherEnd, Awaited };

  Actor actor;
  Is is = Is::First;
  bool guessed = false;
};

struct Chain {
  std::vector<Link> links;
  bool is_cycle = false;
};

// Follows waits from actor to actor, and remembers whom it has shown.
class Graph {
 public:
  explicit Graph(const Scene& scene);

  // Null if nobody is known or suspected.
  struct Next {
    const Actor* actor = nullptr;
    Link::Is is = Link::Is::Holder;
    bool guessed = false;
  };
  Next next(const Actor& actor) const;

  // Those that are alike together, the largest group first.
  using Group = std::vector<const Actor*>;
  std::vector<Group> groups(const std::function<bool(const Actor&)>& wanted) const;

  // Its members count as shown from now on.
  Chain chain_from(const Group& group);
  bool is_shown(const Actor& actor) const { return shown_.contains(&actor); }
  void show(const Actor& actor) { shown_.insert(&actor); }

  // Whether it only takes its turn at a lock behind one that waits for work.
  bool queues_for_work(const Actor& actor) const;

 private:
  const Actor* most_telling(Pid pid, const Actor& waiter) const;
  const Actor* probable_holder(const Actor& waiter) const;
  Group alike(const Actor& actor) const;

  const Scene& scene_;
  std::map<Tid, const Actor*> threads_;
  std::map<Pid, std::vector<Group>> processes_;
  std::set<const Actor*> shown_;
};

// The members as one actor, with the age of the oldest.
Actor merged(const Graph::Group& group);

}  // namespace stacksnap
