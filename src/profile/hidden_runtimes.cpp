#include "profile/hidden_runtimes.h"

namespace stacksnap {
namespace {

constexpr std::string_view kRuby =
    "Ruby's methods are hidden behind its interpreter's C frames; rbspy shows them";
constexpr std::string_view kPhp =
    "PHP's functions are hidden behind its interpreter's C frames; phpspy shows them";
constexpr std::string_view kPerl =
    "Perl's subs are hidden behind its interpreter's C frames; a run under Devel::NYTProf shows "
    "them";
constexpr std::string_view kLua =
    "Lua's functions are hidden behind its interpreter's C frames; a profiler inside the program, "
    "by "
    "debug.sethook or luajit -jp, shows them";
constexpr std::string_view kNode =
    "JavaScript's functions are hidden as [unknown]; start node with --perf-basic-prof and "
    "--interpreted-frames-native-stack to name them";

// Names that begin so are on the stack while a script runs, and are exported by stripped builds.
constexpr std::pair<std::string_view, std::string_view> kSigns[] = {
    {"rb_vm_exec", kRuby}, {"ruby_run_node", kRuby}, {"vm_exec_core", kRuby},
    {"execute_ex", kPhp},  {"zend_execute", kPhp},   {"Perl_runops_", kPerl},
    {"perl_run", kPerl},   {"luaV_execute", kLua},   {"lua_pcall", kLua},
    {"lua_call", kLua},    {"lua_resume", kLua},     {"lua_cpcall", kLua}};

}  // namespace

void HiddenRuntimes::note(const Frame& frame, const Frame* caller) {
  for (const auto& [sign, line] : kSigns) {
    if (frame.name.starts_with(sign)) lines_.insert(line);
  }
  if (frame.module || frame.kind != FrameKind::Native || caller == nullptr || !caller->module)
    return;
  const std::string& module = caller->module->name;
  if (module.starts_with("node") || module.starts_with("libnode") ||
      caller->name.starts_with("Builtins_")) {
    lines_.insert(kNode);
  }
}

}  // namespace stacksnap
