#include "findings/judgement.h"

#include <algorithm>

namespace stacksnap {
namespace {

Awaited awaited_by_meaning(Meaning meaning) {
  switch (meaning) {
    case Meaning::Lock:
      return Awaited::Lock;
    case Meaning::Permit:
      return Awaited::Permit;
    case Meaning::Future:
      return Awaited::Future;
    case Meaning::Reply:
      return Awaited::Reply;
    case Meaning::Write:
      return Awaited::Room;
    case Meaning::Condition:
      return Awaited::Condition;
    case Meaning::Sleep:
      return Awaited::Sleep;
    case Meaning::End:
      return Awaited::End;
    case Meaning::Work:
      return Awaited::Work;
    default:
      return Awaited::Nothing;
  }
}

Awaited awaited_on_descriptors(const Wait& wait) {
  const bool reads = wait.kind == CallKind::Read;
  if (wait.endpoint >= Endpoint::Accepted) return Awaited::Work;
  // An event loop watches its connections whether or not it has asked for anything.
  if (wait.endpoint == Endpoint::Outgoing && (!wait.on.empty() || wait.kind == CallKind::Task))
    return Awaited::Reply;
  if (wait.endpoint == Endpoint::File && reads) return Awaited::Disk;
  return reads ? Awaited::Input : Awaited::Events;
}

// What the kernel shows.
Awaited awaited_by_call(State state, const Wait& wait) {
  if (wait.kind == CallKind::Frozen) return Awaited::Resumption;
  if (wait.held == Held::Child || wait.held == Held::Thread) return Awaited::End;
  if (state == State::Uninterruptible) {
    return wait.kind == CallKind::Birth ? Awaited::Other : Awaited::Disk;
  }
  switch (wait.kind) {
    case CallKind::Poll:
    case CallKind::Read:
      return awaited_on_descriptors(wait);
    case CallKind::Write:
      return wait.endpoint == Endpoint::File ? Awaited::Disk : Awaited::Room;
    case CallKind::Connect:
      return Awaited::Reply;
    case CallKind::Arrival:
      return Awaited::Work;
    case CallKind::Sleep:
      return Awaited::Sleep;
    case CallKind::Futex:
      return Awaited::Condition;
    case CallKind::Other:
    case CallKind::Birth:
    case CallKind::Frozen:
    case CallKind::Fault:
    case CallKind::Task:
    case CallKind::Runnable:
      break;
  }
  return Awaited::Other;
}

Awaited awaited_in(const CallPath& path, State state, const std::optional<Wait>& wait) {
  if (state == State::Stopped) return Awaited::Resumption;
  const Awaited meant = awaited_by_meaning(path.wait);
  if (!wait || wait->kind == CallKind::Task) {
    // The kernel's own workers sleep until they are given something to do.
    const bool in_kernel = !path.frames.empty() && path.frames[0]->name == "[kernel]";
    if (in_kernel && state == State::Sleeping) return Awaited::Work;
    if (meant != Awaited::Nothing || !wait || wait->endpoint == Endpoint::Unknown)
      return meant != Awaited::Nothing ? meant : wait ? Awaited::Condition : Awaited::Other;
    return awaited_on_descriptors(*wait);
  }
  if (path.pause != nullptr && wait->kind == CallKind::Futex) return Awaited::Collection;
  if (wait->is_for_lock()) return Awaited::Lock;
  const Awaited shown = awaited_by_call(state, *wait);
  // Its runtime has looked, and the lock that it sleeps on only carries a signal.
  if (meant == Awaited::Lock && wait->kind == CallKind::Futex && !wait->on.empty()) return shown;
  const bool says_little = shown >= Awaited::Condition && shown <= Awaited::Sleep;
  return says_little && meant != Awaited::Nothing ? meant : shown;
}

Judgement judge_wait(const CallPath& path, State state, const std::optional<Wait>& wait) {
  const bool hints_at_lock = lock_entry(path) < path.frames.size();
  if (state == State::Running || (wait && wait->kind == CallKind::Runnable)) {
    return {
        .awaited = hints_at_lock || path.wait == Meaning::Lock ? Awaited::Lock : Awaited::Nothing,
        .polls = path.own > 0 && kind_of_call(path.frames.back()->name) == CallKind::Poll &&
                 path.frames.back()->name.starts_with("epoll_")};
  }
  Judgement judgement{.doing = Doing::Blocked, .awaited = awaited_in(path, state, wait)};
  const Awaited awaited = judgement.awaited;
  if (awaited < Awaited::Condition || (wait && wait->deadlock)) return judgement;
  if (hints_at_lock && awaited < Awaited::End && awaited != Awaited::Input) {
    return {.doing = Doing::Blocked, .awaited = Awaited::Lock, .guessed = true};
  }
  // The library that called the program knows that it is in the middle of something.
  if (path.context >= Meaning::Request && awaited != Awaited::Work) return judgement;

  judgement.doing = Doing::Idle;
  if (!wait || wait->kind != CallKind::Poll) return judgement;
  judgement.listens = wait->endpoint == Endpoint::Listener;
  judgement.polls = (wait->endpoint == Endpoint::Unknown || wait->endpoint >= Endpoint::Outgoing) &&
                    !judgement.naps() && path.own > 0;
  return judgement;
}

}  // namespace

size_t lock_entry(const CallPath& path) {
  constexpr size_t kDeepestLock = 6;
  size_t at = path.own - std::min(path.own, kDeepestLock);
  while (at < path.own && path.frames[at]->traits.meaning != Meaning::ProbablyLock) ++at;
  return at < path.own ? at : path.frames.size();
}

Judgement judge(const CallPath& path, State state, const std::optional<Wait>& wait) {
  Judgement judgement = judge_wait(path, state, wait);
  // A library that waits for a reply has asked for one.
  judgement.context =
      std::max(path.context, path.wait == Meaning::Reply ? Meaning::Job : Meaning::None);
  judgement.pause = path.pause != nullptr ? path.pause->traits.meaning : Meaning::None;
  judgement.unread = path.unread;
  judgement.reenters = path.reenters && judgement.lock();
  return judgement;
}

}  // namespace stacksnap
