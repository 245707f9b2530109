// node's row: how it is found, and what the functions of V8, libuv and its library mean.
#include "runtimes/node/reader.h"
#include "runtimes/table.h"

namespace stacksnap {
namespace node {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    {"*", "v8::internal::Execution::Call* v8::Function::Call", Evaluator},
    {"*",
     "v8::internal::Heap::Collect*Garbage* v8::internal::Heap::PerformGarbageCollection "
     "v8::internal::IncrementalMarking::Advance*",
     Collection},
    {"*", "uv_run", Loop, Library},
    // A worker is there so that it may take long.
    {"*", "node::worker::Worker::Run", Job},
    {"*", "node::WorkerThreadsTaskRunner::DelayedTaskScheduler::*", Service},
    {"*", "v8::internal::Builtin_*", None, Library},
    {"*", "v8::* node::* uv_* uv__* Builtins_*", None, Machinery},
    {"node nodejs libnode* libuv*", "*", None, Machinery},
};

constexpr NameRule kLibrary[] = {{"builtin node:*", "*", None, Library}};

}  // namespace
}  // namespace node

const Runtime kNode{
    .id = "node",
    .title = "JavaScript",
    .language = "javascript",
    .labels_with_file = true,
    .sources = "*.js *.mjs *.cjs *.ts node:*",
    .rules = node::kRules,
    .own = node::kLibrary,
    .hidden = "JavaScript's functions are not shown, because node's runtime was not found",
    .libraries = "libnode*",
    .detect = node::detect,
    .make_reader = node::make_reader};

}  // namespace stacksnap
