#include "app/session.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>

#include "app/convert.h"
#include "app/job.h"
#include "app/worker.h"
#include "core/error.h"
#include "core/text.h"
#include "os/front.h"
#include "os/inspect.h"
#include "os/scheduler.h"
#include "os/signals.h"
#include "os/terminal.h"
#include "sampler/tracer.h"
#include "sampler/wait_stage.h"
#include "targets/refusal.h"

namespace stacksnap {
namespace {

using namespace std::chrono_literals;

// Once we are told to end, neither a tracer that is stuck in the kernel nor a reader that takes
// nothing may keep us for longer than this.
constexpr Duration kPatience = 600ms;

// A thread of ours that sleeps uninterruptibly for this long hangs on something of a target's.
constexpr Duration kLongestHang = 1s;

std::string subject_of(const Options& options) {
  std::string subject;
  for (const std::string& word : options.command) subject += (subject.empty() ? "" : " ") + word;
  if (const std::vector<Pid>& pids = options.plan.pids; !pids.empty()) {
    subject = fmt::format("{} ({})", read_stat(pids[0], pids[0]).value_or(Stat()).name, pids[0]);
    if (pids.size() > 1) subject += fmt::format(" and {} more", pids.size() - 1);
    if (options.plan.tree) subject += " with descendants";
  }
  const auto add = [&](const std::string& part) {
    subject += (subject.empty() ? "" : ", ") + part;
  };
  for (const Pattern& name : options.plan.process_names) add("--name " + name.source());
  for (const Cgroup& cgroup : options.plan.cgroups) add("cgroup " + cgroup.path);
  return clean_text(subject) + against_base(options);
}

// The base is read first, so that a bad one starts nothing, and Ctrl-C ends a slow one.
Front make_front(const Options& options, Outputs& outputs) {
  read_base(options, outputs);
  return Front(!options.command.empty() || options.writes(&kTop));
}

std::unique_ptr<Command> make_command(const Options& options) {
  if (options.command.empty()) return nullptr;
  return std::make_unique<Command>(options.command, options.uses_stdout());
}

class Session {
 public:
  explicit Session(const Options& options);
  int run();

 private:
  void start_tracer();
  void end_tracer();
  void tend_tracer();
  bool tracer_is_lost() const;
  bool tracer_rests() const;
  void say_warnings();
  void obey_signals();
  [[noreturn]] void leave(int status);
  void tend_wait_stage();
  void tend_worker();
  void wait(Duration limit);
  void take_signal(int signal);
  void take_relayed_signal(int signal);
  void set_suspended(bool suspended);
  bool report();
  int await_command(bool succeeded);

  // In this order: outputs fail before a command exists, and it is forked before signals are
  // blocked.
  const Options& options_;
  Outputs outputs_;
  Front front_;
  std::unique_ptr<Command> command_;
  Signals signals_;
  Fd bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::vector<int> pipes_ = outputs_.pipes();

  Channel channel_{options_.plan.waits || options_.plan.tasks};
  Tracer tracer_;
  Worker worker_;
  std::optional<Job> tracing_;
  std::optional<Job> reading_waits_;
  std::optional<Job> working_;
  bool tracer_hangs_ = false;
  bool sampling_over_ = false;
  std::atomic<bool> failed_ = false;
  std::optional<std::string> error_;

  std::optional<Time> ending_since_;
  bool signalled_ = false;
  bool relayed_end_ = false;
  int suspend_signal_ = 0;
  std::optional<KeyboardPause> suspension_;
  int fatal_signal_ = 0;
};

Session::Session(const Options& options)
    : options_(options),
      outputs_(options.output),
      front_(make_front(options, outputs_)),
      command_(make_command(options)),
      tracer_(options.plan, channel_, command_.get()),
      worker_(options, channel_, outputs_, subject_of(options)) {
  raise_descriptor_limit();
}

void Session::start_tracer() {
  tracing_.emplace("tracer", bell_.get(), [this] { tracer_.run(); });
}

void Session::end_tracer() {
  if (!ending_since_) ending_since_ = Clock::now();
  tracer_.order(Tracer::Order::End);
  if (tracing_) tracing_->signal(SIGCHLD);
}

// Only the front stops, since a target may still need us. We just fall silent.
void Session::set_suspended(bool suspended) {
  channel_.to_worker().hold(suspended);
  suspended ? void(suspension_.emplace()) : suspension_.reset();
}

// One that was sent to our group comes twice: to us, and by way of the front.
void Session::take_signal(int signal) {
  if (signal == SIGCHLD || signal == SIGCONT || Signals::suspends(signal)) return;
  end_tracer();
  if (!Signals::asks_to_end(signal)) {
    fatal_signal_ = signal;
    return;
  }
  signalled_ = true;
  worker_.hurry();
  stop_waiting_for_stderr();
}

void Session::take_relayed_signal(int signal) {
  if (signal == SIGCONT || Signals::suspends(signal)) {
    suspend_signal_ = signal == SIGCONT ? 0 : signal;
    set_suspended(false);
    if (!ending_since_)
      tracer_.order(signal == SIGCONT ? Tracer::Order::Sample : Tracer::Order::Pause);
    if (tracing_) tracing_->signal(SIGCHLD);
    return;
  }
  take_signal(signal);
  if (!Signals::asks_to_end(signal)) return;
  if (command_) return command_->pass_on(signal);
  if (std::exchange(relayed_end_, true) &&
      Clock::now() - ending_since_.value_or(Time::max()) > 1s) {
    say("ended by a second signal, before the profile was written");
    leave(1);
  }
}

void Session::wait(Duration limit) {
  std::vector<pollfd> watched{{bell_.get(), POLLIN, 0}, {front_.descriptor(), POLLIN, 0}};
  for (const int pipe : pipes_) watched.push_back({pipe, 0, 0});
  for (const int signal : signals_.wait(watched, limit)) take_signal(signal);
  if (watched[1].revents != 0) take_relayed_signal(front_.take_signal());
  // Killed, we are to write no more.
  if (fatal_signal_ != 0) channel_.to_worker().hold(true);
  eventfd_t rings = 0;
  if (watched[0].revents != 0) eventfd_read(bell_.get(), &rings);
  // The reader of a pipe has left.
  if (std::any_of(watched.begin() + 2, watched.end(), [](pollfd p) { return p.revents != 0; })) {
    pipes_.clear();
    end_tracer();
  }
}

// For when the worker will not get to them.
void Session::say_warnings() {
  if (stderr_has_room()) std::ranges::for_each(channel_.to_worker().take_warnings(), say);
}

// Ends the front, and then us, with no thread joined. Our exit lets go of every target.
void Session::leave(int status) {
  constexpr Duration kLongestRound = 10s;
  const KeyboardPause pause;
  end_tracer();
  front_.dismiss(status, outputs_.pipes());
  const Time since = Clock::now();
  while (tracing_ && !tracing_->done() && !tracer_hangs_ && !tracing_->is_stuck(kLongestHang) &&
         (tracer_.lingers() || Clock::now() - since < kLongestRound)) {
    pollfd bell{bell_.get(), POLLIN, 0};
    eventfd_t rings = 0;
    if (poll(&bell, 1, 200) > 0) eventfd_read(bell.fd, &rings);
  }
  _exit(0);
}

// Whoever suspends or kills us may count on our having let go.
void Session::obey_signals() {
  if (fatal_signal_ == SIGKILL) leave(-SIGKILL);
  if (!tracer_rests() && !tracer_is_lost()) return;
  if (fatal_signal_ == 0 && (suspend_signal_ == 0 || suspension_)) return;
  say_warnings();
  if (fatal_signal_ != 0) leave(-fatal_signal_);
  set_suspended(true);
  front_.suspend(suspend_signal_);
}

bool Session::tracer_rests() const { return !tracing_ || tracer_.lingers(); }

bool Session::tracer_is_lost() const {
  return tracer_hangs_ || (ending_since_ && Clock::now() - *ending_since_ > kPatience);
}

void Session::tend_tracer() {
  if (tracing_ && tracing_->done()) {
    if (!error_) error_ = tracing_->error();
    tracing_.reset();
    tracer_.clear_up();
  }
  if (!tracer_rests()) {
    if (!tracer_hangs_ && tracing_->is_stuck(kLongestHang)) {
      tracer_hangs_ = true;
      channel_.to_worker().warn(
          "a target's memory or file is locked in the kernel, as on a mount that does not answer, "
          "so the run ends here and lets go of every target");
      end_tracer();
    }
    if (tracer_is_lost()) channel_.entrance().close();
    return;
  }
  if (sampling_over_) return;
  if (!error_ && !tracer_.is_over() && !ending_since_) {
    if (!tracing_ && suspend_signal_ == 0) start_tracer();
    return;
  }
  sampling_over_ = true;
  if (!error_ && tracer_.is_over()) error_ = tracer_.error();
  if (const int cause = command_ && command_->released() ? command_->start_error() : 0) {
    error_ = fmt::format("cannot start {}: {}; check its name, its permissions and PATH",
                         options_.command[0], errno_text(cause));
  }
  failed_ = error_.has_value();
  channel_.entrance().close();
}

void Session::tend_wait_stage() {
  if (!reading_waits_) return;
  if (reading_waits_->done()) {
    if (!error_) error_ = reading_waits_->error();
    reading_waits_.reset();
  } else if ((!sampling_over_ && !ending_since_) || !reading_waits_->is_stuck(kLongestHang)) {
    return;
  }
  channel_.to_worker().close();
}

void Session::tend_worker() {
  if (!working_) return;
  if (outputs_.blocked_for() > 100ms) say_warnings();
  if (working_->done()) {
    if (!error_) error_ = working_->error();
    working_.reset();
    end_tracer();
  } else if (signalled_ && outputs_.blocked_for() > kPatience) {
    outputs_.stop_waiting();
    if (!error_) error_ = "the reader of our output takes nothing, so the profile is cut short";
  } else if (!command_ && (signalled_ || sampling_over_) &&
             working_->is_stuck(signalled_ ? kLongestHang : 10s)) {
    say("a file or a target's memory is locked in the kernel, so the profile could not be written");
    leave(1);
  }
}

// Returns whether the run succeeded.
bool Session::report() {
  try {
    if (error_) throw Error(*error_);
    Summary summary = worker_.summary();
    summary.cpu = own_cpu_time();
    if (!options_.quiet) std::ranges::for_each(summary_lines(summary), say);
    outputs_.write_stats(summary_json(summary));
    return true;
  } catch (const Error& error) {
    say(error.what());
    return false;
  }
}

int Session::await_command(bool succeeded) {
  if (!command_->released()) return 125;
  pipes_.clear();
  std::optional<int> status;
  while (!(status = command_->try_reap())) {
    // A tracer that lingers needs SIGCHLD for itself.
    if (!tracing_) signals_.take_children();
    wait(tracing_ ? 20ms : 1s);
    tend_tracer();
    obey_signals();
  }
  if (is_crash(command_->killed_by()) && options_.plan.attachment != Attachment::Stay) {
    say(fmt::format("{} died of SIG{}; to see its stack, run it again with --stay-attached",
                    options_.command[0], sigabbrev_np(command_->killed_by())));
  }
  return *status == 0 && !succeeded ? 125 : *status;
}

int Session::run() {
  working_.emplace("worker", bell_.get(), [this] { worker_.run(failed_); });
  if (channel_.has_wait_stage()) {
    reading_waits_.emplace("waits", bell_.get(),
                           [this] { run_wait_stage(channel_, options_.plan); });
  }
  start_tracer();
  while (working_ || (!sampling_over_ && !tracer_is_lost())) {
    wait(ending_since_ ? 20ms : 100ms);
    tend_tracer();
    obey_signals();
    tend_wait_stage();
    tend_worker();
  }
  const bool succeeded = report();
  // The command would wait for such a tracer at its next signal, and we for the command.
  if (tracer_hangs_ && tracing_ && command_) leave(125);
  const int status = command_ ? await_command(succeeded) : succeeded ? 0 : 1;
  if (tracing_ || reading_waits_) leave(status);
  return status;
}

}  // namespace

int run_session(const Options& options) {
  require_own_proc();
  return Session(options).run();
}

}  // namespace stacksnap
