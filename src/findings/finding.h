// What stands out, as values: a symptom, and the chain to its cause. A new kind is a struct here, a
// function in a file of its own, a row in finding.cpp, and its words in formats/finding_text.cpp.
#pragma once

#include <variant>

#include "findings/scene.h"

namespace stacksnap {

namespace symptom {

struct Deadlock {
  Duration age{};
  uint64_t behind = 0;  // others that wait for its members
};
struct Unanswered {
  Connections requests;
  Duration age{};
};
// Of the chain's first link.
struct LongWait {
  bool is_whole_pool = false;  // and each waits for a future
  bool is_forsaken = false;    // it waits for a future that nobody works on
};
struct AcceptQueue {
  Connections queue;
  Duration age{};
};
struct Collecting {
  Pid pid = 0;
  double share = 0;  // of the time
  PlaceId place = 0;
};
struct Contention {
  Blockage blockage;   // of threads; for tasks, the chain has them
  double waiters = 0;  // on average
};
struct FailingCall {
  PathId path = 0;
  std::string call;
  int error = 0;
  double share = 0;
};
struct DescriptorLimit {
  Pid pid = 0;
  uint64_t limit = 0;
};
struct Starved {
  double share = 0;                                // of the time in which it could have run
  std::vector<std::pair<Rival, uint64_t>> rivals;  // by name, with the number of processes
  std::optional<Throttling> throttling;
};
struct Paging {
  Pid pid = 0;
  double faults = 0;   // a second
  double stalled = 0;  // the share of the time, for its cgroup
};
struct Growth {
  uint64_t from = 0;
  uint64_t to = 0;
};

}  // namespace symptom

// Processes of one pool with the same title, but for its numbers.
struct Title {
  std::string text;
  Pid pid = 0;
  uint64_t count = 0;
};

struct Finding {
  std::variant<symptom::Deadlock, symptom::Unanswered, symptom::LongWait, symptom::AcceptQueue,
               symptom::Collecting, symptom::Contention, symptom::FailingCall,
               symptom::DescriptorLimit, symptom::Starved, symptom::Paging, symptom::Growth,
               StallGroup>
      symptom;
  Chain chain;
  std::vector<Title> titles;
  bool is_remark = false;  // a fact that a healthy program can show too
};

// What a run could not look at.
struct BlindSpots {
  std::vector<std::pair<Pid, uint64_t>> children;
  std::vector<Pid> sockets;
  std::set<const Runtime*> runtimes;
  std::vector<std::string> tasks;
  double stackless = 0;  // the share of running samples
};

struct Answer {
  std::vector<Finding> findings;  // the worst first
  BlindSpots blind;
};
Answer find_answer(const Scene& scene);

// Each adds the findings of one kind, about actors that `graph` has not shown yet.
using Found = std::vector<Finding>;
void find_deadlocked(const Scene& scene, Graph& graph, Found& found);
void find_unanswered(const Scene& scene, Graph& graph, Found& found);
void find_long_waits(const Scene& scene, Graph& graph, Found& found);
void find_accept_queues(const Scene& scene, Graph& graph, Found& found);
void find_stalls(const Scene& scene, Graph& graph, Found& found);
void find_contention(const Scene& scene, Graph& graph, Found& found);
void find_collecting(const Scene& scene, Graph& graph, Found& found);
void find_failing_calls(const Scene& scene, Graph& graph, Found& found);
void find_shortages(const Scene& scene, Graph& graph, Found& found);
void find_growth(const Scene& scene, Graph& graph, Found& found);
void find_other_waits(const Scene& scene, Graph& graph, Found& found);

// Where a lock names no holder, the titles of a pool's other processes may.
std::vector<Title> titles_beside(const Scene& scene, const Chain& chain);

}  // namespace stacksnap
