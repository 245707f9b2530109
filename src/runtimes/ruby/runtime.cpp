// Ruby's row: how it is found, and what its methods mean.
#include "runtimes/ruby/reader.h"
#include "runtimes/table.h"
#include "symbols/bytes.h"
#include "symbols/exports.h"

namespace stacksnap {
namespace ruby {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    {"*", "rb_vm_exec* vm_exec vm_exec_core", Evaluator, Machinery},
    {"ruby* libruby*", "garbage_collect* gc_start gc_continue gc_rest rb_gc_start", Collection},
    {"ruby ruby2* ruby3* ruby4* libruby* monitor.so", "*", None, Machinery},
};

// Before 3.3 a name lacks its class.
constexpr NameRule kLibrary[] = {
    {"builtin", "sleep Kernel#sleep Kernel.sleep", Sleep},
    {"builtin <internal:thread_sync>",
     "pop shift deq *Queue#pop *Queue#shift *Queue#deq wait *ConditionVariable#wait *wait_for_cond",
     Condition},
    {"builtin <internal:thread_sync>", "*SizedQueue#push *SizedQueue#<< *SizedQueue#enq", Permit},
    {"builtin", "join value Thread#join Thread#value", End},
    {"ruby/net/*", "*read_new *transport_request", Reply},
    {"builtin ruby/* <internal:*", "*", None, Library},
};

std::any detect(const ElfImage& image, const Exports& exports) {
  const auto version = exports.find("ruby_version");
  if (!version || !exports.find("ruby_init")) return {};
  Anchors anchors{std::string(string_at(image.loaded(*version, 16), 0))};
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
      anchors.variables = {segment.p_vaddr & ~Address{7}, segment.p_vaddr + segment.p_memsz};
  }
  return anchors;
}

}  // namespace
}  // namespace ruby

const Runtime kRuby{.id = "ruby",
                    .title = "Ruby",
                    .labels_with_file = true,
                    .sources = "*.rb *.rake *.ru *.erb <internal:*",
                    .rules = ruby::kRules,
                    .own = ruby::kLibrary,
                    .hidden = "Ruby's methods are not shown, because its runtime was not found",
                    .libraries = "libruby*",
                    .is_interpreter = true,
                    .detect = ruby::detect,
                    .make_reader = ruby::make_reader};

}  // namespace stacksnap
