#include "runtimes/python/layout.h"

#include <array>
#include <cstring>

#include "core/text.h"
#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr int kOldest = 8;
// From this one on, the runtime opens with a table of its own offsets.
constexpr int kSelfDescribing = 13;

// From each release's headers: pycore_runtime.h, pycore_interp.h, cpython/pystate.h,
// cpython/code.h, and frameobject.h or pycore_frame.h. From 3.13, the numbers up to
// `collecting` are indexes in _Py_DebugOffsets, of pycore_runtime.h and later
// pycore_debug_offsets.h.
// clang-format off
constexpr Layout kLayouts[] = {
  {.minor = 8, .first_interpreter = 32, .gil_in_runtime = 1152, .first_thread = 8,
   .modules = 56, .next_thread = 8, .current_frame = 24, .pthread = 176, .previous_frame = 24,
   .code = 32, .instruction = 104, .owner = 96, .stack_top = 72, .file = 104, .name = 112,
   .line_table = 120, .first_line = 40,
   .collecting = 544, .globals = 48},
  {.minor = 9, .first_interpreter = 32, .gil_in_runtime = 352, .first_thread = 8,
   .modules = 856, .next_thread = 8, .current_frame = 24, .pthread = 176, .previous_frame = 24,
   .code = 32, .instruction = 104, .owner = 96, .stack_top = 72, .file = 104, .name = 112,
   .line_table = 120, .first_line = 40,
   .collecting = 816, .globals = 48},
  {.minor = 10, .first_interpreter = 32, .gil_in_runtime = 352, .first_thread = 8,
   .modules = 856, .next_thread = 8, .current_frame = 24, .cframe = 48, .pthread = 176,
   .previous_cframe = 8, .previous_frame = 24, .code = 32, .instruction = 96, .owner = 88,
   .stack_top = 80, .file = 104, .name = 112, .line_table = 120, .first_line = 40,
   .collecting = 816, .globals = 48},
  {.minor = 11, .first_interpreter = 40, .gil_in_runtime = 360, .first_thread = 16,
   .modules = 888, .next_thread = 8, .current_frame = 8, .cframe = 56, .pthread = 152,
   .native_id = 160, .previous_cframe = 16, .previous_frame = 48, .code = 32, .instruction = 56,
   .owner = 68, .locals = 72, .stack_top = 64, .file = 112, .name = 128, .line_table = 136,
   .first_line = 72, .bytecode = 184,
   .collecting = 848, .globals = 8, .shared_keys = 856},
  {.minor = 12, .first_interpreter = 40, .first_thread = 72, .modules = 944, .gil_pointer = 384,
   .next_thread = 8, .cframe = 56, .pthread = 136, .native_id = 144, .previous_cframe = 8,
   .previous_frame = 8, .instruction = 56, .owner = 70, .locals = 72, .stack_top = 64,
   .file = 112, .name = 128, .line_table = 136, .first_line = 68, .bytecode = 192,
   .collecting = 312, .globals = 24,
   .shared_keys = 864},
  {.minor = 13, .first_interpreter = 5, .next_interpreter = 8, .first_thread = 9, .modules = 11,
   .gil_pointer = 14, .next_thread = 21, .current_frame = 23, .pthread = 24, .native_id = 25,
   .previous_frame = 29, .code = 30, .instruction = 31, .owner = 33, .locals = 32, .file = 35,
   .name = 37, .line_table = 38, .first_line = 39, .bytecode = 43,
   .collector = 10, .collecting = 72, .globals = 24,
   .shared_keys = 864},
  {.minor = 14, .first_interpreter = 5, .next_interpreter = 8, .first_thread = 9, .modules = 12,
   .gil_pointer = 15, .next_thread = 24, .current_frame = 26, .pthread = 27, .native_id = 28,
   .previous_frame = 32, .code = 33, .instruction = 34, .owner = 36, .locals = 35,
   .stack_top = 37, .bytecode_index = 38, .file = 40, .name = 42, .line_table = 43,
   .first_line = 44, .bytecode = 48, .bytecode_copies = 49,
   .collector = 11, .collecting = 82, .globals = 24, .shared_keys = 864},
  {.minor = 15, .first_interpreter = 5, .next_interpreter = 8, .first_thread = 9, .modules = 12,
   .gil_pointer = 15, .next_thread = 24, .current_frame = 26, .pthread = 30, .native_id = 31,
   .previous_frame = 40, .code = 41, .instruction = 42, .owner = 44, .locals = 43,
   .stack_top = 45, .bytecode_index = 46, .file = 48, .name = 50, .line_table = 51,
   .first_line = 52, .bytecode = 56, .bytecode_copies = 57,
   .collector = 11, .collecting = 95, .globals = 24, .shared_keys = 872},
};
// clang-format on

constexpr uint32_t Layout::*kPublished[] = {&Layout::first_interpreter,
                                            &Layout::next_interpreter,
                                            &Layout::first_thread,
                                            &Layout::modules,
                                            &Layout::gil_pointer,
                                            &Layout::next_thread,
                                            &Layout::current_frame,
                                            &Layout::pthread,
                                            &Layout::native_id,
                                            &Layout::previous_frame,
                                            &Layout::code,
                                            &Layout::instruction,
                                            &Layout::owner,
                                            &Layout::locals,
                                            &Layout::stack_top,
                                            &Layout::bytecode_index,
                                            &Layout::file,
                                            &Layout::name,
                                            &Layout::line_table,
                                            &Layout::first_line,
                                            &Layout::bytecode,
                                            &Layout::bytecode_copies,
                                            &Layout::collector,
                                            &Layout::collecting};

int minor_of(uint32_t version) { return static_cast<int>(version >> 16 & 0xff); }

// A program may have it linked in, and export none of it. From 3.10 its state has a section of its
// own, and its version is in the ending of the extensions that it would load.
Anchors linked_in(const ElfImage& image, Anchors anchors) {
  const Section* state = image.section(".PyRuntime");
  if (state == nullptr) return anchors;
  anchors.runtime = state->header.sh_addr;
  if (const std::string table = image.loaded(anchors.runtime, 16); table.starts_with("xdebugpy")) {
    anchors.version = value_at<uint32_t>(table, 8);
    return anchors;
  }
  constexpr std::string_view kEnding = ".cpython-3";
  const std::string constants = image.contents(image.section(".rodata"));
  const size_t at = constants.find(kEnding);
  if (at != constants.npos)
    anchors.version =
        0x030000f0 | parse_number<uint32_t>(constants.substr(at + kEnding.size(), 2)).value_or(0)
                         << 16;
  return anchors;
}

Anchors find_anchors(const ElfImage& image, const Exports& exports) {
  Anchors anchors;
  if (const Section* section = image.section(".AsyncioDebug")) {
    anchors.asyncio_offsets = section->header.sh_addr;
  }
  if (!exports.find("PyEval_EvalCode")) return linked_in(image, anchors);
  anchors.runtime = exports.find("_PyRuntime").value_or(0);
  // Before 3.11 no symbol has the version, but each release added some that all later ones have.
  const uint32_t minor = exports.find("PyIter_Send")                 ? 10
                         : exports.find("PyCMethod_Type")            ? 9
                         : exports.find("PyCode_NewWithPosOnlyArgs") ? 8
                                                                     : 0;
  anchors.version = minor == 0 || anchors.runtime == 0 ? 1 : 0x030000f0 | minor << 16;
  if (const auto stated = exports.find("Py_Version")) {
    anchors.version = std::max(value_at<uint32_t>(image.loaded(*stated, 4), 0), 1U);
  }
  return anchors;
}

}  // namespace

std::any detect(const ElfImage& image, const Exports& exports) {
  const Anchors anchors = find_anchors(image, exports);
  return anchors == Anchors() ? std::any() : anchors;
}

std::string version_text(uint32_t version) {
  if (version == 1) return "3.7 or older";
  const bool early = (version & 0xf0) < 0xc0;
  return std::to_string(version >> 24) + '.' + std::to_string(minor_of(version)) +
         (early ? " before its release candidate" : "");
}

// Layouts change until a version's first release candidate.
bool is_known(uint32_t version) {
  const auto index = static_cast<size_t>(minor_of(version) - kOldest);
  return version >> 24 == 3 && index < std::size(kLayouts) && (version & 0xf0) >= 0xc0;
}

std::optional<Layout> read_layout(const Memory& memory, const Anchors& anchors) {
  if (!is_known(anchors.version)) return std::nullopt;
  Layout layout = kLayouts[minor_of(anchors.version) - kOldest];
  layout.anchors = anchors;
  if (layout.minor < kSelfDescribing) return layout;

  const auto table = memory.read<std::array<uint64_t, 96>>(anchors.runtime);
  if (!table || std::memcmp(table->data(), "xdebugpy", 8) != 0 || (*table)[1] != anchors.version) {
    return std::nullopt;
  }
  for (const auto field : kPublished) {
    if (layout.*field != 0) layout.*field = static_cast<uint16_t>((*table)[layout.*field]);
  }
  if (layout.stack_top == 0) layout.stack_top = layout.instruction + 8;
  layout.header = (*table)[2] != 0 ? 32 : 16;
  return layout;
}

}  // namespace stacksnap::python
