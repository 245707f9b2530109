// The part of the Finder that keeps each thread's last sample and the surveys, for the scene.
#include <algorithm>
#include <utility>

#include "findings/finding.h"
#include "findings/findings.h"

namespace stacksnap {
namespace {

constexpr size_t kMostTallies = 1000;

bool is_same_lock(const std::optional<Wait>& one, const std::optional<Wait>& other) {
  return one && other && one->is_for_lock() && one->holder != 0 && one->holder == other->holder &&
         one->identity == other->identity;
}

}  // namespace

void Finder::note_news(Watched& thread, const Sample& sample, Duration time) {
  const SampleOrigin& origin = *sample.origin;
  Latest& latest = thread.latest;
  // A deadlock does not end, though the look that proves it may fail.
  if (latest.wait && latest.wait->deadlock && latest.stack == sample.whole) return;
  const PlaceId before = std::exchange(latest.place, places_.locate(sample));
  const Judgement& was = places_[before].judgement;
  const Judgement& is = places_[latest.place].judgement;
  const bool is_first = latest.round == 0;
  const Duration since = origin.wait ? origin.wait->since : Duration();
  // A waiter for a runtime's lock wakes now and then, and a frozen loop may do anything but poll.
  const bool stays_in_callback =
      is.context == Meaning::Callback && was.context == Meaning::Callback;
  const bool goes_on =
      !is_first && (stays_in_callback ||
                    (is.doing == Doing::Running
                         ? was.doing == Doing::Running && !is.polls
                         : before == latest.place &&
                               (since == Duration() || is_same_lock(latest.wait, origin.wait))));
  if (!goes_on) {
    latest.since = since != Duration() ? since : time;
    latest.since_is_bound = since == Duration() && is_first;
    latest.ran_at = {};
  }
  if (before != latest.place) latest.here_since = time;
  const bool was_deadlocked =
      latest.wait && latest.wait->deadlock && is_same_lock(latest.wait, origin.wait);
  latest.wait = origin.wait;
  if (was_deadlocked) latest.wait->deadlock = true;
  latest.stack = sample.whole;
  latest.request = origin.request;
}

void Finder::tally(Watched& thread, const Sample& sample) {
  const PlaceId id = thread.latest.place;
  const ThreadPlace& place = places_[id];
  Tallies& process = *thread.process;
  if (place.judgement.unread != nullptr) ++process.unread[place.judgement.unread];
  if (place.judgement.pause != Meaning::None &&
      (place.judgement.doing == Doing::Running || place.own == 0 ||
       place.judgement.pause == Meaning::Collection)) {
    process.collecting += sample.round.number > process.collected_in ? 1 : 0;
    process.collected_in = std::max(process.collected_in, sample.round.number);
    if (uint64_t* count = entry_for(process.collectors, id, kMostTallies)) ++*count;
  }
  if (place.judgement.doing != Doing::Running) return;
  thread.latest.ran_at[sample.round.number % thread.latest.ran_at.size()] = id;
  const Paths& paths = places_.paths();
  findings_.stackless += place.path != 0 && paths.innermost(place.path).name == "[running]" ? 1 : 0;
  const EndedCall& ended = sample.origin->ended_call;
  if (CallResults* results = ended.name.empty()
                                 ? nullptr
                                 : entry_for(findings_.calls, {id, ended.name}, kMostTallies)) {
    ++results->all;
    if (ended.error != 0) ++results->failed[ended.error];
  }
}

void Finder::forget_stacks() {
  places_.forget_stacks();
  for (auto& [tid, thread] : threads_) {
    Latest& latest = thread.latest;
    if (latest.stack != kEmptyStack)
      latest.site = site_of(stacks_, std::exchange(latest.stack, kEmptyStack));
  }
}

void Finder::add_survey(const std::shared_ptr<const Survey>& survey) {
  Scene& scene = findings_;
  if (scene.surveys++ == 0) scene.first_survey = survey;
  scene.survey = survey;
  std::map<std::pair<Pid, PlaceId>, uint64_t> counts;
  decltype(scene.queues_since) queues;
  for (const ProcessFacts& process : survey->processes) {
    if (process.threads > 1) counts[{process.pid, 0}] = process.threads;
    for (const Connections& group : process.connections) {
      if (group.kind != Connections::Kind::Unaccepted) continue;
      const auto known = scene.queues_since.find({process.pid, group.on});
      queues[{process.pid, group.on}] =
          known != scene.queues_since.end() ? known->second : survey->time;
    }
  }
  scene.queues_since = std::move(queues);
  for (const Survey::Group& group : survey->groups) {
    if (group.origin.task)
      counts[{group.origin.identity.pid,
              places_.locate(survey->stacks, group.stack, group.origin)}] += group.count;
  }
  for (const auto& [key, count] : counts) {
    TaskTrend* trend = entry_for(scene.tasks, key, kMostTallies);
    if (trend == nullptr) continue;
    if (scene.surveys == 1) trend->first = count;
    trend->rises += scene.surveys > 1 && count > trend->last ? 1 : 0;
    *trend = {trend->first, count, trend->sum + count, trend->surveys + 1, trend->rises};
  }
  for (const Rival& rival : survey->rivals) {
    if (Rival* known = entry_for(scene.rivals, rival.pid, kMostTallies))
      *known = {rival.pid, rival.name,
                known->ran + std::min<Duration>(rival.ran, std::chrono::hours(1))};
  }
}

Actor Finder::actor_of(const Watched& thread) const {
  const Latest& latest = thread.latest;
  Actor actor{.pid = thread.pid,
              .tid = thread.tid,
              .process = thread.process->name,
              .name = thread.name,
              .is_runtimes_own = thread.runtimes_own,
              .place = places_[latest.place],
              .place_id = latest.place,
              .site = latest.site,
              .request = latest.request,
              .wait = latest.wait,
              .since = latest.since,
              .since_is_bound = latest.since_is_bound,
              .stays = findings_.now - latest.here_since >= kLongWait};
  actor.place.judgement.doing = homes_.doing(thread.pid, latest.place);
  if (!actor.runs()) return actor;
  // Where it mostly is, rather than where it last was.
  PathCounts counts;
  for (const PlaceId place : latest.ran_at) {
    if (place != 0) ++counts[places_[place].path];
  }
  const PathId usual = usual_path(places_.paths(), counts);
  if (usual == 0) return actor;
  if (places_.paths().common(usual, actor.place.path) != usual) actor.site = {};
  actor.place.path = usual;
  const Paths& paths = places_.paths();
  for (actor.function = usual;
       actor.function != 0 && paths.innermost(actor.function).traits.role != Role::Program;)
    actor.function = paths.parent(actor.function);
  actor.place.own = paths.depth(actor.function);
  return actor;
}

// The scene knows more of some waits than their samples did, and the account of time must agree.
void Finder::settle_by_scene() {
  forget_stacks();
  for (const auto& [tid, thread] : threads_) {
    // A thread that is slow to stop lags a few rounds behind.
    constexpr uint64_t kMostRoundsBehind = 3;
    if (thread.latest.round + kMostRoundsBehind >= round_)
      findings_.actors.push_back(actor_of(thread));
  }
  complete(findings_, places_);

  Graph graph(findings_);
  Found unanswered;
  find_unanswered(findings_, graph, unanswered);
  for (const Finding& finding : unanswered) {
    if (!finding.chain.links.empty()) handling_.insert(finding.chain.links[0].actor.place_id);
  }
  for (const Actor& actor : findings_.actors) {
    const auto thread = threads_.find(actor.tid);
    if (thread == threads_.end() || !actor.place.cause.lock() || !actor.is_idle()) continue;
    const uint64_t samples = ledger_.take_blocked(actor.place_id);
    findings_.blocked -= samples;
    findings_.idle += samples;
    thread->second.process->active -= std::min(samples, thread->second.process->active);
    ledger_.add_idle(actor.name, actor.place_id, samples);
  }
}

}  // namespace stacksnap
