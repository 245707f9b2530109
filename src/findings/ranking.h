// Functions, threads and processes by the time that they are active. It keeps no StackId across
// settle(), and only so many threads and functions.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "findings/places.h"
#include "profile/tally.h"

namespace stacksnap {

// Where time went, and on what.
struct Remark {
  std::string function;
  std::string callee;  // a library's
  Cause cause;

  auto operator<=>(const Remark&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The few commonest of some remarks, with their samples.
class Votes {
 public:
  void add(const Remark& remark, uint64_t samples);
  void add(const Votes& more);
  // The one with the most; empty if there is none.
  std::pair<Remark, uint64_t> winner() const;

 private:
  std::map<Remark, uint64_t> samples_;
};

struct FunctionTime {
  uint64_t self = 0;  // as the innermost frame
  Counts total;
  Counts own;    // as the innermost frame of the program's own, so with the libraries that it calls
  Votes active;  // what that time went on
  Votes idle;
  bool is_own = false;       // it is no plumbing, or some stack has nothing else
  uint64_t counted_for = 0;  // the last stack that added to `total`
};

// A thread, or several.
struct GroupTime {
  std::string name;
  uint64_t threads = 0;
  Counts counts;
  Votes active;
  Votes idle;
};

enum class Grouping { Thread, Pool, Process };

class Ranking {
 public:
  Ranking(const Stacks& stacks, bool lines) : stacks_(stacks), lines_(lines), places_(stacks) {}

  void add(const Sample& sample);
  // Counts what was added. Call it before reading, and before the stacks are numbered anew.
  void settle();

  // What was added since.
  const Tally& unsettled() const { return tally_; }

  const Counts& samples() const { return samples_; }
  bool has_states() const { return tally_.has_states(); }
  bool has_threads() const { return !threads_.empty(); }
  const std::unordered_map<std::string, FunctionTime>& functions() const { return functions_; }
  // The most active first.
  std::vector<GroupTime> groups(Grouping grouping) const;

 private:
  struct Member {
    std::string process;
    GroupTime time;
  };
  using ThreadKey = std::pair<Pid, Tid>;

  void count_functions();
  void count_threads();
  void forget_small_functions();
  void forget_small_threads();

  const Stacks& stacks_;
  bool lines_;
  Places places_;
  Tally tally_;
  using Spot = std::tuple<StackId, PlaceId, ThreadKey, bool>;  // and whether it is queued
  std::map<Spot, Counts> unsettled_;
  // Most threads are where they were in the last round, which then takes no search.
  struct Latest {
    Spot spot;
    Counts* counts = nullptr;
    Member* member = nullptr;
  };
  std::unordered_map<Tid, Latest> latest_;

  Counts samples_;
  uint64_t stacks_counted_ = 0;
  std::unordered_map<std::string, FunctionTime> functions_;
  std::map<ThreadKey, Member> threads_;
  GroupTime forgotten_{"[others]"};
};

}  // namespace stacksnap
