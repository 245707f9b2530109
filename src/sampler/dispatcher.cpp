#include "sampler/dispatcher.h"

#include <algorithm>
#include <cerrno>

#include "arch/call_names.h"
#include "os/kernel.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// A thread on a CPU stops well within this.
constexpr Duration kQuickStop = 60us;

}  // namespace

void Dispatcher::serve() {
  // A target that makes events as fast as we serve them must not keep the rounds waiting.
  constexpr int kMostAtOnce = 64;
  for (int served = 0; served < kMostAtOnce; ++served) {
    const auto event = stops.events().next(Time());
    if (!event) return;
    dispatch(*event);
  }
}

void Dispatcher::give_way() {
  serve_if_due();
  if (stops.holding() || stops.events().looked_at() - slept_at_ < 2ms) return;
  rest(promptness_.machine_is_full() ? 1ms : 60us);
}

void Dispatcher::rest(Duration length) {
  const Time until = Clock::now() + length;
  while (Clock::now() < until) wait(until);
  given_way_ += length;
}

void Dispatcher::wait(Time deadline) {
  const Time earliest = std::max(deadline, Clock::now());
  const auto event = stops.events().next(deadline);
  slept_at_ = Clock::now();
  if (slept_at_ > earliest) promptness_.note_delay(slept_at_ - earliest);
  if (!event) return;
  dispatch(*event);
  serve();
}

void Dispatcher::poll_for(Thread& thread, Time asked_at) {
  do {
    if (const auto event = stops.events().of(thread.tid())) return dispatch(*event);
  } while (Clock::now() - asked_at < kQuickStop);
}

void Dispatcher::wait_for(std::span<Thread* const> threads, Time deadline) {
  for (Thread* thread : threads) {
    while (!thread->ended() && tracees.life(*thread).awaited()) {
      const auto event = stops.events().next(deadline);
      if (event) dispatch(*event);
      if (Clock::now() >= deadline) return serve();
    }
  }
}

void Dispatcher::dispatch(const Event& event) {
  if (const auto stop = stops.accept(event)) {
    activities[stop->thread].expire();
    if (const int signal = crashes_.note(*stop)) report_crash(stop->thread, signal);
    stop->reaction.counted.empty() ? stops.resume(*stop) : sample(*stop);
  }
}

void Dispatcher::report_crash(Thread& thread, int signal) {
  const auto raw = ptrace::registers(thread.tid());
  if (!raw) return;
  // Its maps go with it. Others wait for this, but only on a slow day, and only once.
  CodeMap& code = thread.process.program(thread.tid()).code();
  code.update(thread.tid());
  for (const Time end = Clock::now() + 50ms; code.awaits_first_listing() && Clock::now() < end;)
    nap(200us);
  const Registers registers = arch::registers_at_stop(*raw);
  auto capture = capturer.capture({.thread = thread,
                                   .sight = Sight::Stopped,
                                   .registers = registers,
                                   .budget = recorder.room(),
                                   .may_exec = true},
                                  [] { return true; });
  if (!capture) return;
  if (const auto stat = thread.read_stat()) capture->snapshot.identity.thread = stat->name;
  recorder.report({signal, std::move(capture)});
}

Dispatcher::Resumption Dispatcher::resume_sampled(const Stop& stop) {
  Thread& thread = stop.thread;
  const Activity& activity = activities[thread];
  const Time asked_at = stop.request ? stop.request->made_at : stop.noticed;
  Resumption done{.slow = !stop.request || stop.noticed - asked_at > 4 * kQuickStop};
  // A thread that waits for a CPU may still be waiting in the next round. It is then not stopped
  // again, which also ensures that it gets to run between two stops.
  if (done.slow || activity.is_contended()) done.schedstat = thread.read_schedstat();
  const bool copied_much = capturer.extent(thread).expected() > kSmallCopy;
  stops.resume(stop, copied_much ? LongestWait::Cause::Copy : LongestWait::Cause::Busy);

  // Until a slow stop began, the thread was running or waiting for a CPU, as it would have anyway.
  Duration excused{};
  if (done.slow && done.schedstat) {
    excused = Duration(done.schedstat->queued_ns - activity.schedstat().queued_ns +
                       done.schedstat->ran_ns - activity.schedstat().ran_ns);
  }
  done.pause = Clock::now() - std::min(asked_at + excused, stop.noticed);
  // A tenth at the default rate, with room for what we cannot measure. Who asks for more allows
  // more.
  const double share = std::clamp(plan.frequency / 1250, 0.08, 1.0);
  const Time now = Clock::now();
  rested_at_ = std::max(rested_at_,
                        std::min(activities[thread].note_pause(done.pause, share, now), now + 1s));
  return done;
}

void Dispatcher::learn_skid(const Stop& stop, const StopRequest& request, bool slow) {
  const Activity& activity = activities[stop.thread];
  Skid& learned = skid(stop.thread);
  learned.was_on_call = stop.call.has_value();
  if (request.local) {
    // A remote stop would not shorten the pause of one that queues anyway, so few are tried.
    if (!activity.is_contended() || activity.schedstat().turns % 8 == 0) learned.stopped_locally();
  } else if (stop.call || !slow) {  // one that was not on its CPU shows nothing of skid
    counts.skidded += learned.prone() ? 1 : 0;
    learned.stopped_remotely(stop.call.has_value());
  }
}

void Dispatcher::sample(const Stop& stop) {
  Thread& thread = stop.thread;
  const StopRequest request = stop.request.value_or(StopRequest());
  const bool is_trap = stop.event.kind == Event::Kind::Trap;
  // Where there is no peek, only the stop shows a sleeper's call.
  const bool unpeeked = request.state == State::Sleeping && !can_peek();
  const bool was_asleep = (request.woke_meanwhile || unpeeked) && stop.call;
  const State state = was_asleep ? State::Sleeping : activities[thread].state();
  // A large copy would keep the others that we have asked to stop waiting. It comes later, by
  // itself.
  const bool has_turn = request.large || tracees.pending_stops() == 0 || !thread.alive();
  const Capturer::Subject subject{
      .thread = thread,
      .sight = Sight::Stopped,
      .registers = stop.registers,
      .state = state,
      .asleep_in = was_asleep ? stop.call : request.asleep_in,
      .budget = std::min(recorder.room(), has_turn || plan.stop_all ? kLargestCopy : kSmallCopy),
      .may_postpone = !request.large && thread.alive() && !plan.stop_all,
      .may_exec = !is_trap};
  Resumption done;
  auto capture = capturer.capture(subject, [&] {
    done = resume_sampled(stop);
    return true;
  });
  if (stop.request && is_trap && activities[thread].state() == State::Running) {
    learn_skid(stop, request, done.slow);
  }

  Life& life = tracees.life(thread);
  if (!capture) {
    for (const Round& round : stop.reaction.counted) life.owe(round);
    return;
  }
  // The numbers from 512 are the kernel's own, for a call that it makes again.
  const bool was_cut = stop.result == -EINTR || (stop.result <= -512 && stop.result >= -4095);
  counts.stops_late += stop.call && state == State::Running && was_cut && is_trap ? 1 : 0;
  if (plan.deadlocks && stop.call && state == State::Running && !was_cut) {
    const std::string_view name = arch::call_name(stop.call->number);
    const bool failed = stop.result < 0 && stop.result > -512;
    const bool is_end = stop.result == 0 && kind_of_call(name) == CallKind::Read;
    capture->snapshot.ended_call = {std::string(name), failed   ? static_cast<int>(-stop.result)
                                                       : is_end ? EndedCall::kEndOfFile
                                                                : 0};
  }
  Look look{.state = state, .replay = life.replay_number()};
  if (state == State::Running && done.schedstat && done.schedstat->ran_ns != 0) {
    look.holds_while = done.schedstat;
  }
  recorder.record(thread, look, std::move(capture), stop.reaction.counted, done.pause);
}

}  // namespace stacksnap
