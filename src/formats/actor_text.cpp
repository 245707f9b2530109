// The phrases that findings are made of: who waits, for what, since when and where.
#include <fmt/core.h>

#include "formats/report_text.h"
#include "formats/wording.h"

namespace stacksnap {
namespace {

using Kind = Actor::Kind;

std::string address_text(std::string_view on) {
  const size_t last = on.rfind(", ");
  if (last != on.npos) on.remove_prefix(last + 2);
  return std::string(on.starts_with("tcp ") || on.starts_with("unix ") ? on.substr(on.find(' ') + 1)
                                                                       : on);
}

std::string thing_text(const std::string& on) {
  return on == "pipe" ? "a pipe" : on == "unix" ? "a socket" : address_text(on);
}

// What follows "waits".
std::string awaited_text(const Actor& actor) {
  const Cause& cause = actor.place.cause;
  const std::string on = actor.connections ? actor.connections->on : cause.on;
  const bool connects = cause.kind == CallKind::Connect || actor.connects();
  const std::string state = actor.kind == Kind::Task && actor.wait && !actor.wait->call.empty()
                                ? " (" + actor.wait->call + ')'
                                : "";
  switch (cause.awaited) {
    case Awaited::Lock:
      return cause_text(cause) + (cause.on.empty() ? state : "");
    case Awaited::Permit:
      return "for a semaphore, a pool or room in a queue" + state;
    case Awaited::Future:
      return "for a future";
    case Awaited::Reply:
      if (connects) return "to connect to " + address_text(on);
      if (on.empty()) return "for a reply";
      return (actor.connections || actor.is_trouble ? "for a reply from " : "for data from ") +
             address_text(on);
    case Awaited::Room:
      return on.empty() ? "to write" : "to write to " + thing_text(on) + ", which is full";
    case Awaited::Condition:
      return actor.kind == Kind::Task ? "to be woken" + state : "to be woken by another thread";
    case Awaited::Input:
      return "for input from " + (on.empty() ? "a descriptor" : thing_text(on));
    case Awaited::End:
      return actor.wait && actor.wait->held == Held::Child    ? "for a child to end"
             : actor.wait && actor.wait->held == Held::Thread ? "for a thread to end"
                                                              : "for others to end";
    case Awaited::Work:
      return actor.reads_from_client() ? "for a client to send more" : "for work";
    case Awaited::Disk:
      return (cause.kind == CallKind::Fault ? "for memory, " : "for storage, ") + cause_text(cause);
    default:
      if (cause.call.starts_with("open") && !on.empty()) return "to open " + on;
      return cause.state == State::Sleeping && cause.call.empty() &&
                     cause.awaited != Awaited::Collection
                 ? "for something"
                 : cause_text(cause);
  }
}

std::string end_text(const Link& link) {
  const std::optional<Wait>& wait = link.actor.wait;
  const Actor& actor = link.actor;
  if (!actor.sampled) {
    return fmt::format("  {0} was not sampled. Next: stacksnap -r {0}\n", actor.pid);
  }
  if (actor.connects()) return "  nobody answers there\n";
  if (!wait) return "";
  const std::string holder = fmt::format("{} \"{}\"", wait->holder, wait->holder_name);
  if (wait->holder_is == HolderIs::Exited) return "  its holder has exited without releasing it\n";
  if (wait->holder_is == HolderIs::LeftAtFork)
    return "  " + holder + " held it when this process was forked, so nothing will release it\n";
  if (wait->holder_is == HolderIs::Readers) return "  readers hold it\n";
  if (wait->holder != 0 && actor.is_blocked()) {
    return fmt::format(
        "  {} {}. Next: stacksnap -r {}\n", wait->is_for_lock() ? "held by" : "the other end is",
        wait->holder_name.empty() ? std::to_string(wait->holder) : holder, wait->holder_process);
  }
  if (actor.kind == Kind::Process && wait->held == Held::Mutex && !wait->is_pthread_lock &&
      actor.is_trouble)
    return "  no other thread is left to release it: probably it was held when this process was "
           "forked\n";
  const bool has_no_holder =
      actor.awaited() == Awaited::Lock && !actor.judgement().guessed && actor.is_trouble;
  return has_no_holder ? "  this lock does not record its holder, which may be a waiter itself\n"
                       : "";
}

}  // namespace

std::string age_text(Duration age) {
  const double time = seconds(age);
  if (time < 10 || time >= 5400) return time_text(time);
  return time < 120 ? fmt::format("{:.0f} s", time) : fmt::format("{:.0f} min", time / 60);
}

std::string port_text(std::string_view on) {
  return on.starts_with("tcp ") ? "port " + std::string(on.substr(on.rfind(':') + 1))
                                : address_text(on);
}

std::string actor_text(const Actor& actor) {
  if (actor.kind == Kind::Connection) return tasks_text(actor.count, "connection");
  if (actor.kind == Kind::Task) return tasks_text(actor.count, actor.noun);
  const bool is_process = actor.kind == Kind::Process;
  const std::string& name = is_process || !actor.sampled ? actor.process : actor.name;
  const std::string quoted = name.empty() ? "" : " \"" + name + '"';
  if (!actor.sampled && !is_process)
    return fmt::format("{}{}, with {}", actor.pid, quoted,
                       actor.count == 1 ? "a thread" : counted(actor.count, "thread"));
  if (actor.count == 1)
    return fmt::format("{} {}{}", is_process ? "process" : "thread", actor.tid, quoted);
  return fmt::format("{} {}{}", actor.count, is_process ? "processes" : "threads", quoted);
}

std::string activity_text(const Scene& scene, const Actor& actor) {
  const bool one = actor.count == 1;
  const Duration age = scene.age(actor);
  const std::string time = (actor.since_is_bound ? "at least "
                            : one                ? ""
                                                 : "up to ") +
                           age_text(age);
  const bool has_age = age >= kLongWait / 2;
  const char* has = one ? "has" : "have";
  const char* is = one ? "is" : "are";
  if (actor.runs())
    return has_age ? fmt::format("{} been running for {}", has, time)
                   : fmt::format("{} running", is);
  if (actor.awaited() == Awaited::Resumption) {
    return fmt::format("{} {}", is,
                       actor.place.cause.kind == CallKind::Frozen
                           ? "frozen, with its cgroup"
                           : "stopped, by a signal or a debugger");
  }
  if (actor.awaited() == Awaited::Sleep)
    return has_age ? fmt::format("{} slept for {}", has, time) : one ? "sleeps" : "sleep";
  // Of a group, only the oldest is known.
  if (has_age && !one && actor.since_is_bound)
    return fmt::format("wait {}, some for {}", awaited_text(actor), time);
  if (has_age) return fmt::format("{} waited {} {}", has, time, awaited_text(actor));
  return (one ? "waits " : "wait ") + awaited_text(actor);
}

std::string location_text(const Scene& scene, const Actor& actor, const std::string& lead) {
  if (actor.place.path == 0) return "";
  const Frame& site = actor.site;
  const Paths& paths = scene.places->paths();
  const PathId own = paths.prefix(actor.place.path, actor.place.own);
  const bool has_line = site.line > 0 && own != 0 && paths.innermost(own).name == site.name;
  const std::string line = has_line ? fmt::format(" ({}:{})", file_name(site.file), site.line) : "";
  return with_path(lead, paths, has_line ? own : actor.place.path, SIZE_MAX, line) + '\n' +
         (actor.request.empty()
              ? ""
              : std::string(lead.find_first_not_of(' '), ' ') + "for " + actor.request + '\n');
}

std::string chain_text(const Scene& scene, const Chain& chain, size_t skipped) {
  std::string text;
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const Link& link = chain.links[i];
    const char* probably = link.guessed ? "probably " : "";
    const bool are_connections = link.actor.kind == Kind::Connection && link.is != Link::Is::First;
    const std::string who =
        (are_connections ? fmt::format("{} \"{}\", with ", link.actor.pid, link.actor.process)
                         : "") +
        actor_text(link.actor);
    const std::string what = activity_text(scene, link.actor);
    const std::optional<Connections>& before =
        i > 0 ? chain.links[i - 1].actor.connections : std::nullopt;
    if (before && before->queue_is_full) text += "  the queue of its listener is full\n";
    if (link.is == Link::Is::First) {
      if (i >= skipped)
        text += fmt::format("  {}{} {}\n", link.guessed ? "probably because " : "", who, what);
    } else {
      const char* relation = link.is == Link::Is::Holder     ? "held by"
                             : link.is == Link::Is::OtherEnd ? "the other end is"
                                                             : "that is";
      const bool has_thread =
          are_connections || (!link.actor.sampled && link.actor.kind != Kind::Process);
      const std::string lead =
          fmt::format("  {}{} {}{}", probably, relation, who, has_thread ? "" : ",");
      text += fmt::format("{}{}{} {}\n", lead,
                          lead.size() + what.size() > kReportWidth - 7 ? "\n    " : " ",
                          has_thread ? "that" : "which", what);
    }
    text += location_text(scene, link.actor, i < skipped ? "  in " : "    in ");
  }
  if (chain.is_cycle)
    return text + "  and so in a circle, which a timeout, a signal or a third party may yet end\n";
  return chain.links.empty() ? text : text + end_text(chain.links.back());
}

}  // namespace stacksnap
