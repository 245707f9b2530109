// A fuzzer's input as all of a process's memory.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "core/memory.h"
#include "core/script.h"

struct Bytes : stacksnap::Memory {
  std::span<const uint8_t> all;

  using Memory::read;
  size_t read(stacksnap::Address address, std::span<uint8_t> into) const override {
    const auto rest = all.subspan(std::min<size_t>(address, all.size()));
    const size_t size = std::min(rest.size(), into.size());
    std::copy_n(rest.begin(), size, into.begin());
    return size;
  }
};

// Whatever the memory holds, each frame has a function, a line, and a name of a sane length.
inline void check(const std::vector<stacksnap::ScriptFrame>& frames) {
  for (const stacksnap::ScriptFrame& frame : frames) {
    const stacksnap::ScriptFunction& function = *frame.function;
    function.line_at(function.line_table, function.first_line, frame.offset);
    if (function.name.size() + function.file.size() > 1 << 16) abort();
  }
}
