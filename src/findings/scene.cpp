#include "findings/scene.h"

#include <algorithm>

#include "core/runtime.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;
using Kind = Actor::Kind;

Actor actor_of(const Survey::Group& group, const Survey& survey, Places& places) {
  const SampleOrigin& origin = group.origin;
  Actor actor{.kind = origin.task ? Kind::Task : Kind::Thread,
              .count = group.count,
              .pid = origin.identity.pid,
              .tid = origin.identity.tid,
              .process = origin.identity.process,
              .name = origin.task ? "" : origin.identity.thread,
              .noun = origin.task ? origin.task->runtime->task_noun : "",
              .sampled = origin.task.has_value(),
              .is_runtimes_own = origin.is_runtimes_own,
              .place_id = places.locate(survey.stacks, group.stack, origin),
              .site = site_of(survey.stacks, group.stack),
              .wait = origin.wait};
  actor.place = places[actor.place_id];
  actor.since = origin.task ? origin.task->since : origin.wait ? origin.wait->since : Duration();
  actor.since_is_bound = origin.task.has_value();
  if (origin.task) actor.may_hold = origin.task->may_hold;
  return actor;
}

// Gives a group of connections to those who wait on them. An event loop waits on none in
// particular, so there the connections stand for themselves.
void add_awaited(Scene& scene, const ProcessFacts& process, const Connections& group) {
  const bool connects = group.kind == Connections::Kind::Connect;
  const Duration since = group.since.empty() ? Duration() : group.since[0];
  const auto take = [&](Actor& actor) {
    actor.connections = group;
    if (since != Duration()) std::tie(actor.since, actor.since_is_bound) = std::pair(since, false);
    // A connect has no age, and whoever waits for it may have woken since it began.
    if (connects && actor.wait && actor.wait->kind == CallKind::Poll) actor.since_is_bound = true;
    if (!actor.wait) actor.wait.emplace();
    if (group.peer == 0 || actor.wait->holder != 0) return;
    actor.wait->held = Held::Peer;
    actor.wait->holder = actor.wait->holder_process = group.peer;
  };
  uint64_t waiters = 0;
  for (const bool by_address : {true, false}) {
    for (Actor& actor : scene.actors) {
      if (actor.pid != process.pid || actor.awaited() != Awaited::Reply || actor.connections)
        continue;
      // A library may wait for the reply apart from the socket.
      const bool has_address =
          actor.wait && actor.wait->endpoint == Endpoint::Outgoing && actor.wait->identity != 0;
      const bool is_its =
          has_address || (actor.wait && actor.wait->kind == CallKind::Connect)
              ? by_address && (actor.wait->on + ',').find(group.on + ',') != std::string::npos
              : !by_address && waiters + actor.count <= group.count;
      if (!is_its) continue;
      take(actor);
      waiters += actor.count;
    }
  }
  if (waiters > 0) return;
  // A client with one thread and one connection can wait for nothing else.
  const auto only = std::ranges::find(scene.actors, process.pid, &Actor::pid);
  if (process.threads == 1 && process.connections.size() == 1 && group.count == 1 &&
      group.streams == 0 && only != scene.actors.end() && only->awaited() == Awaited::Events &&
      only->wait->endpoint == Endpoint::Outgoing) {
    only->place.judgement.doing = Doing::Blocked;
    only->place.judgement.awaited = only->place.cause.awaited = Awaited::Reply;
    return take(*only);
  }
  Actor& actor = scene.actors.emplace_back(
      Actor{.kind = Kind::Connection, .count = group.count, .pid = process.pid});
  if (const auto its = scene.processes.find(process.pid); its != scene.processes.end())
    actor.process = its->second.name;
  actor.place.judgement = {Doing::Blocked, Awaited::Reply};
  actor.place.cause = {.state = State::Sleeping,
                       .awaited = Awaited::Reply,
                       .kind = connects ? CallKind::Connect : CallKind::Poll,
                       .on = group.on};
  take(actor);
}

bool awaits_answer(const Scene& scene, const Actor& actor, uint64_t alike) {
  if (const std::optional<Connections>& group = actor.connections) {
    // A late acknowledgement, or a line of a log, looks like one request.
    return actor.kind != Kind::Connection || group->kind == Connections::Kind::Connect ||
           group->unread > 0 || group->count >= group->streams + 3;
  }
  const ProcessFacts* facts = scene.survey->facts_of(actor.pid);
  const std::optional<Wait>& wait = actor.wait;
  if (!wait || wait->kind == CallKind::Connect || actor.judgement().context != Meaning::None)
    return true;
  // The kernel says that it has asked for nothing, so it has subscribed to something.
  if (wait->is_tcp && facts != nullptr && facts->tcp_is_known) return false;
  return !wait->watches_more && (actor.tid == actor.pid || alike > 1);
}

bool is_in_trouble(const Scene& scene, const Actor& actor, uint64_t alike) {
  const Meaning context = actor.judgement().context;
  if (actor.awaited() == Awaited::Resumption || actor.is_deadlocked()) return true;
  if (!actor.is_long || actor.is_runtimes_own) return false;
  if (context == Meaning::Pinned) return !actor.runs();
  // A loop that is only busy is seldom seen in its poll either, but it answers.
  const ProcessFacts* facts = scene.survey->facts_of(actor.pid);
  if (actor.freezes_loop())
    return actor.runs() ? facts == nullptr || facts->answered == 0 : actor.is_blocked();
  switch (actor.awaited()) {
    case Awaited::Lock:
    case Awaited::Room:
    case Awaited::Disk:
    case Awaited::Collection:
      return true;
    case Awaited::Reply:
      return awaits_answer(scene, actor, alike);
    // One that does so by itself may be a producer that is ahead, or a main thread.
    case Awaited::Permit:
      return context != Meaning::None || alike > 1;
    case Awaited::Future:
      return context != Meaning::None;
    case Awaited::Other:
      return actor.kind != Kind::Task && actor.wait && !actor.wait->on.empty() &&
             actor.wait->endpoint != Endpoint::Pipe;
    default:
      return false;
  }
}

}  // namespace

void complete(Scene& scene, Places& places) {
  const Survey& survey = *scene.survey;
  scene.now = std::max(scene.now, survey.time);
  for (const Survey::Group& group : survey.groups) {
    const bool is_sampled =
        scene.processes.contains(group.origin.identity.pid) && !group.origin.task;
    if (!is_sampled) scene.actors.push_back(actor_of(group, survey, places));
  }
  for (const ProcessFacts& process : survey.processes) {
    for (const Connections& group : process.connections) {
      if (group.kind == Connections::Kind::Reply || group.kind == Connections::Kind::Connect)
        add_awaited(scene, process, group);
    }
  }

  std::map<Pid, uint64_t> threads;
  std::map<PlaceId, uint64_t> at_place;
  for (const Actor& actor : scene.actors) {
    threads[actor.pid] += actor.kind == Kind::Thread ? actor.count : 0;
    at_place[actor.place_id] += actor.count;
  }
  // Where the kernel gives no age, a wait is long if it has lasted for most of a short run.
  const Duration most_of_run = std::clamp<Duration>(scene.elapsed * 2 / 5, 40ms, kLongWait);
  for (Actor& actor : scene.actors) {
    if (actor.kind == Kind::Thread && threads[actor.pid] == 1) actor.kind = Kind::Process;
    const Duration enough = actor.since_is_bound && !actor.runs() ? most_of_run : kLongWait;
    actor.is_long = actor.connects() || scene.age(actor) >= enough;
    actor.is_trouble = is_in_trouble(scene, actor, at_place[actor.place_id]);
  }
  const Graph graph(scene);
  // A waiter for the interpreter wakes all the time, so it is as stuck as its holder is.
  for (Actor& actor : scene.actors) {
    const Actor* holder =
        actor.wait && actor.wait->held == Held::Interpreter && actor.wait->holder != 0
            ? graph.next(actor).actor
            : nullptr;
    if (holder != nullptr && holder->is_trouble && holder->awaited() == Awaited::Lock)
      actor.is_long = actor.is_trouble = true;
  }
  std::vector<Actor*> idle;
  for (const Graph::Group& group :
       graph.groups([](const Actor& actor) { return actor.awaited() == Awaited::Lock; })) {
    if (!graph.queues_for_work(*group[0])) continue;
    for (const Actor* actor : group) idle.push_back(&scene.actors[actor - scene.actors.data()]);
  }
  for (Actor* actor : idle) {
    actor->is_trouble = false;
    actor->place.judgement.doing = Doing::Idle;
  }
}

}  // namespace stacksnap
