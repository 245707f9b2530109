// Interpreters that are recognised, and not read. Stripped builds export these names too.
#include "runtimes/table.h"

namespace stacksnap {
namespace {

constexpr NameRule kPerlRules[] = {{"*", "Perl_runops_* perl_run", Meaning::Evaluator}};
constexpr NameRule kLuaRules[] = {
    {"*", "luaV_execute lua_pcall* lua_call* lua_resume lua_cpcall", Meaning::Evaluator}};

}  // namespace

const Runtime kPerl{.id = "perl",
                    .title = "Perl",
                    .rules = kPerlRules,
                    .hidden =
                        "Perl's subs are hidden behind its interpreter's C frames; a run under "
                        "Devel::NYTProf shows them"};
const Runtime kLua{.id = "lua",
                   .title = "Lua",
                   .rules = kLuaRules,
                   .hidden =
                       "Lua's functions are hidden behind its interpreter's C frames; a profiler "
                       "inside the program, by debug.sethook or luajit -jp, shows them"};

}  // namespace stacksnap
