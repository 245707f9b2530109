#include "unwind/unwinder.h"

#include "unwind/engine.h"
#include "unwind/sites.h"

namespace stacksnap {

std::string_view verdict_name(Verdict verdict) {
  constexpr std::string_view kNames[] = {"complete", "copy_cut", "no_unwind_info", "unknown_code",
                                         "corrupt",  "too_deep", "engine_failed"};
  return kNames[static_cast<int>(verdict)];
}

struct Unwinder::State {
  Sites sites;
  std::unique_ptr<Engine> engine;
};

Unwinder::Unwinder(Modules& modules, EngineKind engine)
    : state_(new State{Sites(modules), engine == EngineKind::Dwfl ? make_dwfl_engine()
                                                                  : make_libunwind_engine()}) {}

Unwinder::~Unwinder() = default;

Walk Unwinder::walk(const Snapshot& snapshot) {
  Walk walk{.verdict = Verdict::NoUnwindInfo};
  Registers registers = snapshot.registers;
  bool is_return = false;
  while (walk.frames.size() < (1U << 21)) {
    const Place place = state_->sites.find(*snapshot.space, {registers.pc, is_return});
    const Site& site = *place.site;
    const Address sp = registers.get(arch::kSp).value_or(0);
    walk.frames.push_back({{registers.pc, is_return && !site.planted}});
    walk.top = std::max(walk.top, sp);
    if (site.kind == Site::Kind::Entry) walk.verdict = Verdict::Complete;
    if (site.kind == Site::Kind::Entry || site.kind == Site::Kind::Bare) break;
    const Unwound next =
        site.kind == Site::Kind::SignalReturn ? Unwound{arch::interrupted_registers(snapshot, sp)}
        : site.kind == Site::Kind::Go
            ? apply_rule(site.rule, registers, snapshot)
            : state_->engine->step(
                  snapshot, {registers, place.address.inside(), place.location(), site.rule});
    if (!next.caller) {
      if (next.missing != 0) walk.verdict = snapshot.partial ? Verdict::CopyCut : Verdict::Corrupt;
      break;
    }
    registers = *next.caller;
    is_return = site.kind != Site::Kind::SignalReturn;
  }
  return walk;
}

void Unwinder::trim() {
  state_->sites.trim();
  state_->engine->trim();
}

}  // namespace stacksnap
