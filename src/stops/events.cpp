#include "stops/events.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "os/kernel.h"
#include "os/scheduler.h"

namespace stacksnap {

using namespace std::chrono_literals;

namespace {

long sleeps_so_far() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

Events::Events(const Roster& roster, Pid command) : roster_(roster), command_(command) {
  if (exec_blocks_proc()) reaper_.emplace();
}

Duration Events::time_queued() {
  static thread_local const std::pair us(getpid(), gettid());
  const auto text = own_schedstat_.read(us.first, us.second);
  return Duration(parse_schedstat(text.value_or("")).value_or(Schedstat()).queued_ns);
}

void Events::note_clear(Time time) {
  clear_at_ = std::max(clear_at_, time);
  were_stopped_ = false;
}

std::optional<LongestWait::Cause> Events::hindrance(Duration waited) {
  if (were_stopped_) return LongestWait::Cause::Stopped;
  if (time_queued() - queued_before_sleep_ > waited / 2) return LongestWait::Cause::NoCpu;
  return std::nullopt;
}

std::optional<Event> Events::of(Tid tid) {
  const auto event = command_exited_ && tid == command_ ? std::nullopt : next_event(tid);
  if (event && event->kind == Event::Kind::Gone && event->tid == command_) command_exited_ = true;
  return event;
}

// The kernel's search always starts from the same end. So a thread that is back with an event as
// soon as it is served would hide those behind it, as does the command once it has exited.
std::optional<Event> Events::ask_each() {
  if (to_ask_.empty()) {
    to_ask_ = roster_.tids();
    to_ask_.insert(to_ask_.begin(), 0);
    asking_since_ = Clock::now();
    search_due_ = !command_exited_;
  }
  while (const Tid tid = to_ask_.back()) {
    to_ask_.pop_back();
    if (const auto event = of(tid)) return event;
  }
  to_ask_.clear();
  found_in_a_row_ = 0;
  note_clear(asking_since_);
  return std::nullopt;
}

std::optional<Event> Events::search() {
  if (command_exited_ || found_in_a_row_ > 64 + roster_.thread_count() / 16) return ask_each();
  const Time started = Clock::now();
  if (const auto event = of(0)) {
    ++found_in_a_row_;
    return event;
  }
  const Time now = Clock::now();
  if (now - started > 20us) search_allowed_ = now + std::min<Duration>(8 * (now - started), 2ms);
  search_due_ = false;
  found_in_a_row_ = 0;
  note_clear(started);
  command_exited_ = command_ != 0 && has_exited(command_);
  return std::nullopt;
}

std::optional<Tid> Events::await_news(Duration limit) {
  // News that ends a sleep is as old as our wait for a CPU. A short sleep is not worth the reads.
  const bool is_long = limit > 300us && !search_due_;
  if (is_long) queued_before_sleep_ = time_queued();
  const long sleeps = is_long ? sleeps_so_far() : 0;
  const Time started = Clock::now();
  const auto tid = await_child_signal(limit);
  const bool interrupted = !tid && errno == EINTR;
  looked_at_ = Clock::now();
  // To be stopped just as we wake shows only as a second sleep.
  if (interrupted || (is_long && sleeps_so_far() > sleeps + 1)) {
    were_stopped_ = search_due_ = true;
  } else if (!tid && !search_due_) {
    note_clear(started + std::clamp<Duration>(limit, 0ns, looked_at_ - started));
  } else if (is_long && looked_at_ - started > 50us) {
    const Time woken = looked_at_ - (time_queued() - queued_before_sleep_);
    if (woken - started > 50us) note_clear(woken);
  }
  search_due_ = search_due_ || tid.has_value();
  return tid;
}

std::optional<Event> Events::next(Time deadline) {
  if (const auto tid = reaper_ ? reaper_->take() : std::nullopt) {
    return Event{Event::Kind::Gone, *tid};
  }
  const bool had_exited = command_exited_;
  std::optional<Event> event;
  while (!event && command_exited_ == had_exited) {
    const Time now = Clock::now();
    if ((search_due_ || !to_ask_.empty()) && now >= search_allowed_) {
      event = search();
      continue;
    }
    const auto tid =
        await_news((search_due_ ? std::min(deadline, search_allowed_) : deadline) - now);
    if (tid ? *tid == 0 : looked_at_ >= deadline) break;
    if (tid) event = of(*tid);
  }
  return event;
}

}  // namespace stacksnap
