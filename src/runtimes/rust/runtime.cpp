// Rust: compiled code, whose symbols show the language.
#include "runtimes/table.h"

namespace stacksnap {
namespace {

using enum Meaning;
using enum Role;

// No C++ has these names, so they hold for a profile that does not record the language too.
constexpr NameRule kRustNames[] = {
    // A thread's closure is mostly inlined into this.
    {"*", "std::*::__rust_begin_short_backtrace*", None, ThreadStart},
    {"*", "*std::sys::*::lock_contended *std::sys::*::read_contended *std::sys::*::write_contended",
     Lock},
    {"*", "*parking_lot::raw_*::lock_*slow", Lock, Library},
    {"*", "*tokio::runtime::*::run_task", Callback, Library},
    {"*", "*std::sync::mpsc::SyncSender*::send *std::sync::mpmc::Sender*::send", Permit},
    {"*",
     "<std::* core::ops::function::* parking_lot::* <parking_lot::* parking_lot_core::* "
     "tokio::runtime::* <tokio::runtime::* mio::* <mio::*",
     None, Library},
};
constexpr NameRule kRustOwn[] = {{"*", "core::* <core::* alloc::* <alloc::*", None, Library}};

// The newer mangling has a prefix of its own, and the older ends in a hash.
bool is_rust_symbol(std::string_view symbol) {
  constexpr size_t kHashLength = 16;
  const size_t hash = symbol.rfind("17h");
  return symbol.starts_with("_R") || (symbol.starts_with("_ZN") && hash != symbol.npos &&
                                      symbol.find('E', hash) == hash + 3 + kHashLength);
}

}  // namespace

const Runtime kRust{.id = "rust",
                    .title = "Rust",
                    .rules = kRustNames,
                    .own = kRustOwn,
                    .has_symbol = is_rust_symbol};

}  // namespace stacksnap
