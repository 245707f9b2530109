#include "app/crash_teller.h"

#include <fmt/core.h>

#include <cstring>

#include "app/console.h"
#include "core/text.h"
#include "formats/dump_text.h"
#include "formats/thread_frames.h"

namespace stacksnap {
namespace {

// A test suite may crash on purpose, over and over.
constexpr size_t kMostStacks = 5;
constexpr size_t kMostCrashes = 20;
constexpr size_t kMostLines = 60;

SymbolOptions with_lines(SymbolOptions options) {
  options.lines = options.inlines = true;
  options.debuginfod = false;
  return options;
}

}  // namespace

CrashTeller::CrashTeller(const Options& options)
    : modules_(with_lines(options.symbols)),
      unwinder_(modules_, EngineKind::Dwfl),
      namer_({.lines = true}, modules_) {}

void CrashTeller::tell(Crash& crash) {
  if (++crashes_ == kMostCrashes + 1) say("more processes have crashed, which are not listed");
  if (crashes_ > kMostCrashes) return;
  crash.capture->settle_space();
  const Snapshot& snapshot = crash.capture->snapshot;
  Named named;
  namer_.name(stacks_, snapshot,
              snapshot.sight == Sight::Stopped ? unwinder_.walk(snapshot) : Walk(), State::Running,
              named);
  const std::string stack = stack_text(thread_frames(stacks_, {named.stack, 1, &named.origin}),
                                       named.origin.complete, Palette(false));
  const bool is_known = shown_.contains(stack);
  const bool is_shown = !is_known && shown_.size() < kMostStacks;
  const Identity& who = named.origin.identity;
  say(fmt::format("process {} \"{}\" died of SIG{}, in thread {} \"{}\"{}", who.pid, who.process,
                  sigabbrev_np(crash.signal), who.tid, who.best_name(),
                  is_shown   ? ":"
                  : is_known ? ", at the same place as an earlier one"
                             : ""));
  if (!is_shown) return;
  shown_.insert(stack);
  std::string_view rest = stack;
  for (size_t i = 0; i < kMostLines && !rest.empty(); ++i) say(take_until(rest, '\n'));
  if (!rest.empty()) say("      ... and its callers");
}

}  // namespace stacksnap
