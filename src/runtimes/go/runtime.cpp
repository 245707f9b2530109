// Go's row: how it is found, and what the functions of its runtime and library mean.
#include "runtimes/go/reader.h"
#include "runtimes/go/table.h"
#include "runtimes/table.h"

namespace stacksnap {
namespace go {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    {"*",
     "runtime.goexit runtime.mcall runtime.mstart* runtime.systemstack runtime.rt0_go "
     "runtime.newproc crosscall* threadentry* *.gowrap*",
     None, ThreadStart},
    {"*", "runtime.stopTheWorld*", Safepoint},
    {"*", "runtime.gcAssistAlloc* runtime.gcDrain* runtime.gcStart runtime.gcMarkDone", Collection},
    {"*", "*sync.runtime_SemacquireMutex *sync.runtime_SemacquireRWMutex*", Lock},
    {"*", "runtime.chansend* database/sql.(*DB).conn", Permit},
    {"*", "runtime.chanrecv* runtime.selectgo runtime.block sync.(*Cond).Wait", Condition},
    {"*", "time.Sleep", Sleep},
    {"*", "sync.(*WaitGroup).Wait os.(*Process).Wait os/exec.(*Cmd).Wait", End},
    {"*", "net/http.(*Transport).roundTrip net.(*Dialer).Dial*", Reply},
    {"*", "internal/poll.(*FD).Write*", Write},
    {"*",
     "internal/poll.(*FD).Accept net/http.(*conn).readRequest net/http.(*conn).serve "
     "net/http.(*connReader).backgroundRead net/http.(*persistConn).*Loop os/signal.*",
     Work},
    {"*", "net/http.serverHandler.ServeHTTP", Request},
    // As in Go's own tracebacks, what the runtime exports is not machinery.
    {"*",
     "runtime.G* runtime.R* runtime.S* runtime.C* runtime.L* runtime.N* runtime.K* "
     "runtime.(*Frames)*",
     None, Library},
    {"*", "runtime.* internal/runtime/* runtime/internal/*", None, Machinery},
    {"*",
     "runtime/* internal/* syscall.* os.* os/* sync.* time.* io.* bufio.* context.* net.* "
     "net/* crypto/tls.* database/sql.* bytes.(*Buffer).ReadFrom",
     None, Library},
};

std::any detect(const ElfImage& image, const Exports& /*exports*/) {
  const bool is_go = image.section(".gopclntab") || image.section(".go.buildinfo") ||
                     image.section(".note.go.buildid");
  return is_go ? true : std::any();
}

}  // namespace
}  // namespace go

const Runtime kGo{.id = "go",
                  .title = "Go",
                  .rules = go::kRules,
                  .libraries = "*",
                  .detect = go::detect,
                  .make_reader = go::make_reader,
                  .load_table = GoTable::load,
                  .cross_stacks = go::cross_stacks,
                  .task_noun = "goroutine"};

}  // namespace stacksnap
