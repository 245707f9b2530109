// The libunwind-ptrace engine. It finds the tables by itself, through the live process's maps and
// paths, but takes registers and stack from the snapshot.
#include <libunwind-ptrace.h>

#include "os/memory.h"
#include "os/mounts.h"
#include "symbols/module.h"
#include "unwind/engine.h"
#include "unwind/recent.h"

namespace stacksnap {
namespace {

struct Request {
  const Snapshot& snapshot;
  const Engine::Frame& frame;
  std::optional<Address> missing;
};

// The callbacks' own argument is taken: libunwind-ptrace needs it to be its handle.
thread_local Request* current = nullptr;

int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* info, int need_tables,
                   void* handle) {
  // Told that there is no table, libunwind would follow the frame pointer and not say so.
  return _UPT_find_proc_info(space, pc, info, need_tables, handle) < 0 ? -UNW_EINVAL : 0;
}

int no_dynamic_tables(unw_addr_space_t, unw_word_t*, void*) { return -UNW_ENOINFO; }

std::optional<uint64_t> table_word(Address address) {
  const AddressSpace& space = *current->snapshot.space;
  const Mapping* mapping = space.find(address);
  if (mapping == nullptr || !space.memory) return std::nullopt;
  if (const std::optional<uint64_t> word = space.memory->read<uint64_t>(address)) return word;

  // The process has gone, but libunwind may still know where the tables were.
  const Location& location = current->frame.location;
  const FileAddress in_file{address - current->frame.inside +
                            static_cast<uint64_t>(location.address)};
  uint64_t word = 0;
  const size_t size =
      location.module->read(in_file, {reinterpret_cast<uint8_t*>(&word), sizeof word});
  return size != 0 ? std::optional(word) : std::nullopt;
}

int access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* into, int write, void*) {
  if (write != 0) return -UNW_EINVAL;
  std::optional<uint64_t> word = current->snapshot.word_at(address);
  if (!word) word = table_word(address);
  if (!word && current->snapshot.space->find(address) == nullptr) current->missing = address;
  *into = word.value_or(0);
  return word ? 0 : -UNW_EINVAL;
}

// libunwind numbers the general registers as DWARF does.
int access_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* into, int write, void*) {
  const Engine::Frame& frame = current->frame;
  std::optional<uint64_t> value = frame.registers.get(number);
  if (number == arch::kPc) value = frame.inside;
  *into = value.value_or(0);
  return value && write == 0 ? 0 : -UNW_EBADREG;
}

// libunwind's view of one address space, with its cache of rules.
struct Remote {
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> space{nullptr,
                                                                    unw_destroy_addr_space};
  std::unique_ptr<void, void (*)(void*)> handle{nullptr, _UPT_destroy};
};

bool open_remote(Remote& remote, Tid tid) {
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_procedure;
  accessors.put_unwind_info = _UPT_put_unwind_info;
  accessors.get_dyn_info_list_addr = no_dynamic_tables;
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  remote.space.reset(unw_create_addr_space(&accessors, 0));
  if (!remote.space) return false;
  unw_set_caching_policy(remote.space.get(), UNW_CACHE_GLOBAL);
  remote.handle.reset(_UPT_create(tid));
  return remote.handle != nullptr;
}

std::optional<Registers> step_once(const Remote& remote) {
  unw_cursor_t cursor;
  if (unw_init_remote(&cursor, remote.space.get(), remote.handle.get()) < 0) return std::nullopt;
  if (unw_step(&cursor) < 0) return std::nullopt;
  Registers caller;
  if (unw_get_reg(&cursor, UNW_REG_IP, &caller.pc) < 0) return std::nullopt;
  for (unsigned number = 0; number < Registers::kCount; ++number) {
    if ((arch::kCalleeSaved >> number & 1) == 0 && number != arch::kSp) continue;
    unw_word_t value = 0;
    if (unw_get_reg(&cursor, number, &value) == 0) caller.set(number, value);
  }
  return caller;
}

class LibunwindEngine final : public Engine {
 public:
  Unwound step(const Snapshot& snapshot, const Frame& frame) override {
    // It would open the file itself, with no deadline.
    const Mapping* mapping = snapshot.space->find(frame.inside);
    if (mapping != nullptr && is_silent(mapping->device)) return {};
    Remote& remote = remotes_[snapshot.space->serial];
    if (!remote.handle && !open_remote(remote, snapshot.space->live_tid)) return {};
    Request step{snapshot, frame};
    current = &step;
    const std::optional<Registers> caller = step_once(remote);
    current = nullptr;
    return {caller, step.missing};
  }

  void trim() override { remotes_.trim(1); }

 private:
  Recent<Remote> remotes_;
};

}  // namespace

std::unique_ptr<Engine> make_libunwind_engine() { return std::make_unique<LibunwindEngine>(); }

}  // namespace stacksnap
