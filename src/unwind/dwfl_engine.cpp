// The elfutils engine. Nearly every rule is a register plus an offset, and is applied as it is.
// libdwfl evaluates the others: PLT stubs, realigned stacks, and hand-written tables.
#include <elfutils/libdwfl.h>
#include <gelf.h>

#include <utility>

#include "symbols/module.h"
#include "unwind/engine.h"
#include "unwind/recent.h"

namespace stacksnap {
namespace {

// libdwfl wants a process. This is one that holds a single module at its file addresses, and so
// serves every real process that maps the module.
class Evaluator {
 public:
  Evaluator(Module& module, Elf* elf)
      : module_(module.shared_from_this()), elf_(elf), dwfl_(dwfl_begin(&kFiles), dwfl_end) {
    if (!dwfl_ || elf_ == nullptr) return;
    Dwfl_Module* reported =
        dwfl_report_module(dwfl_.get(), "", load_address(), module.info().code.end);
    dwfl_report_end(dwfl_.get(), nullptr, nullptr);
    if (reported == nullptr) return;
    void** user_data = nullptr;
    dwfl_module_info(reported, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    *user_data = elf_;
    // Without tables, libdwfl would follow the frame pointer and not say so.
    Dwarf_Addr bias = 0;
    ready_ = (dwfl_module_eh_cfi(reported, &bias) != nullptr ||
              dwfl_module_dwarf_cfi(reported, &bias) != nullptr) &&
             dwfl_attach_state(dwfl_.get(), elf_, kThread, &kThreads, this);
  }

  Unwound step(const Snapshot& snapshot, const Engine::Frame& frame) {
    step_ = {&snapshot, &frame};
    if (ready_) dwfl_getthread_frames(dwfl_.get(), kThread, take_frame, this);
    return step_.result;
  }

 private:
  static constexpr pid_t kThread = 1;

  struct Step {
    const Snapshot* snapshot = nullptr;
    const Engine::Frame* frame = nullptr;
    bool past_first = false;
    Unwound result;
  };

  static Step& step_of(void* self) { return static_cast<Evaluator*>(self)->step_; }

  // Where libdwfl must be told that the module lies for its bias to be 0.
  Address load_address() const {
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
      if (header.p_type == PT_LOAD) return header.p_vaddr & -header.p_align;
    }
    return 0;
  }

  static int find_elf(Dwfl_Module*, void** user_data, const char*, Dwarf_Addr, char**, Elf** elf) {
    *elf = elf_begin(-1, ELF_C_READ, static_cast<Elf*>(*user_data));  // one more reference
    return -1;
  }

  static int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*,
                                const char*, GElf_Word, char**) {
    return -1;
  }

  static pid_t next_thread(Dwfl*, void* self, void** thread) {
    return std::exchange(*thread, self) == nullptr ? kThread : 0;
  }

  static bool get_thread(Dwfl*, pid_t, void* self, void** thread) {
    *thread = self;
    return true;
  }

  static bool read_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* into, void* self) {
    const std::optional<uint64_t> word = step_of(self).snapshot->word_at(address);
    if (!word) step_of(self).result.missing = address;
    *into = word.value_or(0);
    return word.has_value();
  }

  static bool set_registers(Dwfl_Thread* thread, void* self) {
    const Engine::Frame& frame = *step_of(self).frame;
    const auto pc = static_cast<Dwarf_Word>(frame.location.address);
    for (unsigned number = 0; number < Registers::kCount; ++number) {
      std::optional<Dwarf_Word> value = frame.registers.get(number);
      // An expression reads pc from this column, where it is no real register.
      if (!value && number == arch::kReturnAddress) value = frame.registers.pc;
      if (value) dwfl_thread_state_registers(thread, number, 1, &*value);
    }
    dwfl_thread_state_register_pc(thread, pc);
    return true;
  }

  static int take_frame(Dwfl_Frame* state, void* self) {
    Step& step = step_of(self);
    if (!std::exchange(step.past_first, true)) return DWARF_CB_OK;
    Registers caller;
    if (!dwfl_frame_pc(state, &caller.pc, nullptr)) return DWARF_CB_ABORT;
    for (unsigned number = 0; number < Registers::kCount; ++number) {
      Dwarf_Word value = 0;
      if (dwfl_frame_reg(state, number, &value) == 0) {
        caller.set(number, value);
      } else if ((step.frame->rule.kept >> number & 1) != 0) {
        caller.set(number, step.frame->registers.get(number));
      }
    }
    if (!step.frame->rule.is_signal_frame) caller.set(arch::kReturnAddress, std::nullopt);
    step.result.caller = caller;
    return DWARF_CB_ABORT;
  }

  static constexpr Dwfl_Callbacks kFiles{find_elf, find_no_debug_file};
  static constexpr Dwfl_Thread_Callbacks kThreads{next_thread, get_thread, read_word,
                                                  set_registers};

  std::shared_ptr<Module> module_;  // which owns the bytes of elf_
  Elf* elf_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
  bool ready_ = false;
  Step step_;
};

class DwflEngine final : public Engine {
 public:
  Unwound step(const Snapshot& snapshot, const Frame& frame) override {
    if (!frame.rule.has_expression) return apply_rule(frame.rule, frame.registers, snapshot);
    // An evaluator keeps its table alive, so no other table can take that address.
    auto& evaluator = evaluators_[reinterpret_cast<uintptr_t>(frame.rule.table)];
    if (!evaluator) evaluator.emplace(*frame.location.module, frame.rule.table->elf());
    return evaluator->step(snapshot, frame);
  }

  void trim() override { evaluators_.trim(10); }

 private:
  Recent<std::optional<Evaluator>> evaluators_;
};

}  // namespace

std::unique_ptr<Engine> make_dwfl_engine() { return std::make_unique<DwflEngine>(); }

}  // namespace stacksnap
