// Interpreters that are recognised, and not read. Stripped builds export these names too.
#include "runtimes/table.h"

namespace stacksnap {
namespace {

constexpr NameRule kRubyRules[] = {
    {"*", "rb_vm_exec* ruby_run_node vm_exec_core", Meaning::Evaluator}};
constexpr NameRule kPhpRules[] = {{"*", "execute_ex zend_execute*", Meaning::Evaluator}};
constexpr NameRule kNodeRules[] = {{"*", "v8::internal::Execution::Call*", Meaning::Evaluator}};
constexpr NameRule kPerlRules[] = {{"*", "Perl_runops_* perl_run", Meaning::Evaluator}};
constexpr NameRule kLuaRules[] = {
    {"*", "luaV_execute lua_pcall* lua_call* lua_resume lua_cpcall", Meaning::Evaluator}};

}  // namespace

const Runtime kRuby{
    .id = "ruby",
    .title = "Ruby",
    .rules = kRubyRules,
    .hidden = "Ruby's methods are hidden behind its interpreter's C frames; rbspy shows them"};
const Runtime kPhp{
    .id = "php",
    .title = "PHP",
    .rules = kPhpRules,
    .hidden = "PHP's functions are hidden behind its interpreter's C frames; phpspy shows them"};
const Runtime kNode{
    .id = "node",
    .title = "node",
    .rules = kNodeRules,
    .hidden = "JavaScript's functions are hidden as [unknown]; start node with --perf-basic-prof"};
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
