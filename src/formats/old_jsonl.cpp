// The one place that reads facts out of the texts in which earlier releases wrote them.
#include "core/runtime.h"
#include "formats/jsonl.h"

namespace stacksnap {
namespace {

Held held_in_text(const Wait& wait) {
  if (wait.call == "flock" || (wait.call == "fcntl" && wait.holder != 0)) return Held::FileLock;
  if (wait.call.starts_with("wait")) return Held::Child;
  if (wait.kind != CallKind::Futex) return Held::Nothing;
  return wait.on == "GIL"                ? Held::Interpreter
         : wait.on.starts_with("mutex")  ? Held::Mutex
         : wait.on.starts_with("rwlock") ? Held::Rwlock
         : wait.on == "thread"           ? Held::Thread
                                         : Held::Nothing;
}

// As in "pipe, tcp 10.0.0.1:80 (accepted)", or "9 descriptors, among them udp (fd 4)".
Endpoint endpoint_in_text(std::string_view text) {
  constexpr unsigned kListed = 16;
  std::string_view count = text;
  const bool is_whole = !text.empty() && parse_number<unsigned>(take_word(count)) <= kListed;
  Endpoint most = is_whole ? Endpoint::Pipe : Endpoint::Unknown;
  if (text.starts_with('/'))
    return matches_any(text, "/dev/* /proc/*") ? Endpoint::Pipe : Endpoint::File;
  if (matches_any(text, "*(listening)*")) return Endpoint::Listener;
  if (matches_any(text, "*(accepted)*")) return Endpoint::Accepted;
  while (!text.empty()) {
    const std::string_view word = take_word(text);
    const bool is_named_unix = word == "unix" && matches_any(trim(text), "/* @*");
    if (matches_any(word, "tcp tcp, udp") || is_named_unix) most = Endpoint::Outgoing;
  }
  return most;
}

}  // namespace

void complete_old_wait(Wait& wait, bool has_endpoint) {
  if (wait.held == Held::Nothing) wait.held = held_in_text(wait);
  const std::string& text = wait.on.empty() ? wait.detail : wait.on;
  if (!has_endpoint && wait.kind != CallKind::Futex) wait.endpoint = endpoint_in_text(text);
  if (!has_endpoint && wait.endpoint == Endpoint::File && wait.held == Held::Peer)
    wait.endpoint = Endpoint::Pipe;
  if (wait.call == "runnable" || wait.call == "running") wait.kind = CallKind::Runnable;
}

void complete_old_task(SampleOrigin& origin) {
  // Only goroutines had a wait.
  origin.task->runtime = runtime_called(origin.wait ? "go" : "python");
  if (!origin.wait) return;
  Wait& wait = *origin.wait;
  if (matches_any(wait.call, "sync.*Lock semacquire")) wait.held = Held::Mutex;
  if (matches_any(wait.call, "select* chan*receive* sleep sync.*Lock semacquire"))
    wait.kind = CallKind::Futex;
  if (wait.call.starts_with("chan send")) wait.kind = CallKind::Write;
  if (wait.call == "IO wait") wait.endpoint = Endpoint::Outgoing;
}

}  // namespace stacksnap
