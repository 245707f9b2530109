// One process's V8. Its frames are on the native stack, so nothing is read within a stop.
#pragma once

#include "runtimes/node/heap.h"

namespace stacksnap::node {

struct Anchors {
  std::optional<Layout> layout;
  Range builtins;  // in file addresses
};
// Anchors, or nothing if it is not V8.
std::any detect(const ElfImage& image, const Exports& exports);

std::unique_ptr<RuntimeReader> make_reader(const ReaderSetup& setup);

}  // namespace stacksnap::node
