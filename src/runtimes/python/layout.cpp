#include "runtimes/python/layout.h"

#include <array>
#include <cstring>

#include "symbols/bytes.h"

namespace stacksnap::python {
namespace {

constexpr int kOldest = 8;
// From this one on, the runtime opens with a table of its own offsets.
constexpr int kSelfDescribing = 13;

// For those, the numbers up to `bytecode_copies` are places in that table.
// clang-format off
constexpr Layout kLayouts[] = {
//     runtime     interpreter       thread                 frame                          code
  { 8, 32, 1152,   0, 8,  56,   0,   8, 24,  0, 176,   0,   0,   24, 32, 104, 96,  0, 72,  0,   104, 112, 120, 40,   0,  0,   48,   0},
  { 9, 32,  352,   0, 8, 856,   0,   8, 24,  0, 176,   0,   0,   24, 32, 104, 96,  0, 72,  0,   104, 112, 120, 40,   0,  0,   48,   0},
  {10, 32,  352,   0, 8, 856,   0,   8, 24, 48, 176,   0,   8,   24, 32,  96, 88,  0, 80,  0,   104, 112, 120, 40,   0,  0,   48,   0},
  {11, 40,  360,   0, 16, 888,  0,   8,  8, 56, 152, 160,  16,   48, 32,  56, 68, 72, 64,  0,   112, 128, 136, 72, 184,  0,    8, 856},
  {12, 40,    0,   0, 72, 944, 384,  8,  0, 56, 136, 144,   8,    8,  0,  56, 70, 72, 64,  0,   112, 128, 136, 68, 192,  0,   24, 864},
  {13,  5,    0,   8, 9,  11,  14,  21, 23,  0,  24,  25,   0,   29, 30,  31, 33, 32,  0,  0,    35,  37,  38, 39,  43,  0,   24, 864},
  {14,  5,    0,   8, 9,  12,  15,  24, 26,  0,  27,  28,   0,   32, 33,  34, 36, 35, 37, 38,    40,  42,  43, 44,  48, 49,   24, 864},
  {15,  5,    0,   8, 9,  12,  15,  24, 26,  0,  30,  31,   0,   40, 41,  42, 44, 43, 45, 46,    48,  50,  51, 52,  56, 57,   24, 872},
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
                                            &Layout::bytecode_copies};

int minor_of(uint32_t version) { return static_cast<int>(version >> 16 & 0xff); }

}  // namespace

Anchors find_anchors(const ElfImage& image, const Exports& exports) {
  Anchors anchors;
  if (const Section* section = image.section(".AsyncioDebug")) {
    anchors.asyncio_offsets = section->header.sh_addr;
  }
  if (!exports.find("PyEval_EvalCode")) return anchors;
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
  if (layout.minor < kSelfDescribing) return layout;

  const auto table = memory.read<std::array<uint64_t, 64>>(anchors.runtime);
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
