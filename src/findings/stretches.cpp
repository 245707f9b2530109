#include "findings/stretches.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "findings/main_paths.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;
using Steps = std::span<const ThreadStep>;

constexpr Duration kShortest = 100ms;
constexpr size_t kFewestRounds = 3;
constexpr uint64_t kFewestForHabit = 8;
// So low because samples are not quite independent, and a run may last all night.
constexpr double kChanceOfFalseStall = 1e-6;

constexpr size_t kMostSteps = 127;
// A busy loop's stall may lie anywhere in a long trip.
constexpr size_t kMostStepsOfLoop = 2047;
constexpr size_t kMostStayPlaces = 64;
constexpr size_t kSeenSlots = 512;

size_t power_of(Duration length) {
  return std::min<size_t>(std::bit_width(static_cast<uint64_t>(length / 1ms)), 19);
}

size_t slot_of(PathId path) { return path == 0 ? 0 : 1 + path % (kSeenSlots - 1); }

// Of a very long stretch only the start is kept, and a last step in no place has the rest.
void append(std::vector<ThreadStep>& steps, const ThreadStep& step, size_t most = kMostSteps) {
  if (steps.size() < most) return steps.push_back(step);
  if (steps.back().place != 0) steps.push_back({.tick = step.tick});
  steps.back().spent += step.spent;
}

Duration spent_in(Steps steps) {
  Duration sum{};
  for (const ThreadStep& step : steps) sum += step.spent;
  return sum;
}

// Neither a gap in our rounds nor a wait for a CPU makes a stall.
bool is_long(Steps steps, Tick end) {
  if (steps.size() < kFewestRounds) return false;
  const Tick& start = steps[0].tick;
  const Duration watched = end.watched - start.watched;
  return watched >= kShortest && watched * 2 > end.elapsed - start.elapsed &&
         spent_in(steps) >= kShortest * 9 / 10;
}

// That `draws` samples in a row are all in a call that had `inside` of `all` others. This is
// Laplace's rule of succession, which allows for how little a short past can tell.
double chance_of_run(int64_t inside, int64_t all, int64_t draws) {
  double chance = 1;
  for (int64_t i = 1; i <= draws; ++i) {
    chance *= std::min(1.0, static_cast<double>(inside + i) / static_cast<double>(all + i + 1));
  }
  return chance;
}

// The value that more than half of the steps have, or else an empty one.
template <typename Get>
auto majority(Steps steps, Get get) {
  std::map<decltype(get(steps[0])), size_t> counts;
  for (const ThreadStep& step : steps) {
    if (++counts[get(step)] * 2 > steps.size()) return get(step);
  }
  return decltype(get(steps[0])){};
}

Occupation occupation(Steps steps, PlaceId ThreadStep::*where, const Places& places) {
  PathCounts counts;
  for (const ThreadStep& step : steps) {
    if (step.*where != 0) ++counts[places[step.*where].path];
  }
  return {majority(steps, [&](const ThreadStep& step) { return places[step.*where].cause; }),
          usual_path(places.paths(), counts)};
}

Stall describe(Steps steps, Tick end, const Stretches::Context& context) {
  const Places& places = context.places;
  const Tick& start = steps[0].tick;
  Stall stall{.start = start.elapsed,
              .length = end.elapsed - start.elapsed,
              .unix_time = start.unix_time,
              .rounds = steps.size(),
              .at = occupation(steps, &ThreadStep::place, places),
              .lock = majority(steps, [](const ThreadStep& step) { return step.lock; }),
              .loop = places[context.home].judgement.polls,
              .holder = majority(steps, [](const ThreadStep& step) { return step.holder; })};
  if (majority(steps, [](const ThreadStep& step) { return step.holder_place != 0; })) {
    stall.holder_at = occupation(steps, &ThreadStep::holder_place, places);
  }
  return stall;
}

}  // namespace

void Habit::add(Duration length, uint64_t times) {
  by_power_[power_of(length)] += times;
  count_ += times;
}

uint64_t Habit::from(Duration length) const {
  return std::accumulate(by_power_.begin() + power_of(length), by_power_.end(), uint64_t{0});
}

bool Habit::is_rare(Duration length, uint64_t among) const {
  return (from(length / 3) + 1) * among <= count_ + 1;
}

void Stretches::end_stay(Tick end, const Context& context) {
  if (stay_.empty()) return;
  const ThreadPlace& place = context.places[stay_[0].place];
  const Duration length = spent_in(stay_);
  if (usual_stays_.size() == kMostStayPlaces) usual_stays_.clear();
  StayTotal& usual = usual_stays_[stay_[0].place];

  // A thread that only computes and takes locks shows that it moves by running. But one that
  // computes for a while and then always waits as long for a peer is not held up.
  Habit habit = stays_;
  if (place.judgement.lock() || place.cause.state == State::Stopped) habit.add({}, runs_);
  const bool has_holder = majority(stay_, [](const ThreadStep& step) { return step.holder; }) != 0;
  const bool has_habit = habit.count() >= (has_holder ? kFewestForHabit / 2 : kFewestForHabit);
  // Where a wait is common, chance alone gives many times the mean, and a mean of few may be low.
  const bool common =
      usual.count > 0 && usual.sum * 10 > context.period * (steps_ - std::ssize(stay_));
  StayTotal& shared = context.brief_stays[stay_[0].place];
  const bool beyond_chance =
      common ? length >= 10 * (usual.sum / usual.count + 4 * usual.sum / usual.count / usual.count)
             : has_holder || length >= 10 * std::max(usual.mean(), shared.mean());
  if (length < kShortest) shared.add(length);
  const auto awake = std::ranges::count_if(stay_, [&](const ThreadStep& step) {
    return step.place != 0 && context.places[step.place].judgement.doing == Doing::Running;
  });
  const bool lasted = is_long(stay_, end) && awake * 4 < std::ssize(stay_);
  // With no one holder to show otherwise, a thread that keeps waking is in many short waits.
  const auto wakes = std::ranges::count_if(stay_, &ThreadStep::woke);
  const bool in_bursts = lasted && place.judgement.lock() && !has_holder && length < 1s &&
                         (wakes - 1) * 4 > std::ssize(stay_);
  if (in_bursts) {
    explained_ += length;
  } else if (lasted && has_habit && habit.is_rare(length, 4) && beyond_chance) {
    context.found.push_back(describe(stay_, end, context));
    explained_ += length;
  } else if (!lasted || has_habit || stays_.from(kShortest) > 0) {
    // The first may be a stall that came too early to be known as one.
    usual.add(length);
  }
  stays_.add(length);
  stay_.clear();
}

// One long wait may be woken now and then, and a wait for a lock may keep trying.
bool Stretches::stays_on(const ThreadStep& step, const Places& places) const {
  const ThreadPlace& first = places[stay_[0].place];
  const ThreadPlace& now = places[step.place];
  if (!first.judgement.lock()) {
    return step.place == stay_[0].place &&
           (!step.woke || step.tick.watched - quiet_since_ >= kShortest);
  }
  if (now.judgement.doing != Doing::Running) return now.cause == first.cause;
  if (just_ran_) return false;
  return now.judgement.lock() ||
         (now.own == first.own && places.paths().common(now.path, first.path) == first.path);
}

bool Stretches::may_stall_away(Duration length, const ThreadPlace& home) const {
  // Others may be waiting for a loop, however quiet it has been.
  const int64_t before = samples_ - std::ssize(trip_);
  if (home.judgement.listens && samples_at_home_ >= 5 && samples_at_home_ * 2 > before) return true;
  if (home.judgement.polls) return trips_.is_rare(length, 4);
  // Long jobs are what other threads are for, unless they come home many times a second.
  return home.own > 0 && trips_.is_rare(length, 30) &&
         static_cast<int64_t>(trips_.count()) * 5 > before;
}

void Stretches::count_seen(Steps steps, int sign, const Places& places) {
  seen_.resize(kSeenSlots);
  samples_ += sign * std::ssize(steps);
  for (const ThreadStep& step : steps) {
    seen_[0] += sign;
    for (PathId at = places[step.place].path; at != 0; at = places.paths().parent(at)) {
      seen_[slot_of(at)] += sign;
    }
  }
}

// A loop that is busy 95% of the time is often seen away 20 times in a row, although it is home
// every millisecond. So this looks for the outermost call that it stayed in for longer than the
// share of that call can explain.
void Stretches::search(Steps steps, Tick end, size_t depth, double most_share,
                       const Context& context) {
  if (!is_long(steps, end)) return;
  const Paths& paths = context.places.paths();
  const auto path_of = [&](const ThreadStep& step, size_t frames) {
    return paths.prefix(context.places[step.place].path, frames);
  };
  const PathId path = path_of(steps[0], depth);
  if (paths.depth(path) < depth) return;
  const int64_t others = samples_ - std::ssize(steps);
  // Samples that were taken while it had no CPU are copies of one another.
  const int64_t draws = std::min(spent_in(steps) / context.period, std::ssize(steps));
  const int64_t inside = seen_[slot_of(path)] - std::ssize(steps);
  if (static_cast<double>(inside) <= most_share * static_cast<double>(others) &&
      chance_of_run(inside, others, draws) * static_cast<double>(others + 100) <
          kChanceOfFalseStall) {
    context.found.push_back(describe(steps, end, context));
    count_seen(steps, -1, context.places);
    return;
  }
  for (size_t from = 0, to = 1; from < steps.size(); from = to++) {
    const PathId call = path_of(steps[from], depth + 1);
    while (to < steps.size() && path_of(steps[to], depth + 1) == call) ++to;
    search(steps.subspan(from, to - from), to < steps.size() ? steps[to].tick : end, depth + 1,
           most_share, context);
  }
}

void Stretches::end_trip(Tick end, const Context& context) {
  if (trip_.empty()) return;
  const Duration length = spent_in(trip_);
  const bool is_explained = std::exchange(explained_, {}) * 2 > length;
  count_seen(trip_, 1, context.places);
  if (is_explained) {
    count_seen(trip_, -1, context.places);
  } else if (may_stall_away(length, context.places[context.home])) {
    search(trip_, end, 0, 1, context);
  } else if (context.places[context.home].judgement.polls && trips_.count() >= kFewestForHabit) {
    // Its trips look long, perhaps only since it is so busy, but a rare call still stands out.
    search(trip_, end, 0, 0.02, context);
  }
  trips_.add(length);
  trip_.clear();
}

void Stretches::add(const ThreadStep& step, Doing doing, const Context& context) {
  const ThreadPlace& place = context.places[step.place];
  ++steps_;
  if (!stay_.empty() && !stays_on(step, context.places)) end_stay(step.tick, context);
  if (step.woke || stay_.empty()) quiet_since_ = step.tick.watched;
  if (doing == Doing::Blocked || !stay_.empty()) append(stay_, step);
  just_ran_ = doing == Doing::Running;
  if (just_ran_) ++runs_;
  if (doing == Doing::Idle && step.woke) stays_.add({});

  has_home_ = context.home != 0;
  if (!has_home_) return;
  const ThreadPlace& home = context.places[context.home];
  // A poll that need not wait is over in microseconds, so one that is caught stands for many.
  const bool passes_by = doing == Doing::Running && place.path == home.path;
  if (doing != Doing::Idle && !passes_by) {
    return append(trip_, step, home.judgement.polls ? kMostStepsOfLoop : kMostSteps);
  }
  if (passes_by && place.judgement.polls) {
    trips_.add({}, 20);
    stays_.add({});
  }
  if (trip_.empty() && step.woke) trips_.add({});
  end_trip(step.tick, context);
  explained_ = {};
  ++samples_;
  ++samples_at_home_;
}

void Stretches::cut(Tick tick, const Context& context) {
  const size_t before = context.found.size();
  end_stay(tick, context);
  end_trip(tick, context);
  for (Stall& stall : std::span(context.found).subspan(before)) {
    stall.open = stall.end() == tick.elapsed;
  }
}

}  // namespace stacksnap
