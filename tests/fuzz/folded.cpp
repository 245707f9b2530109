// Links: src/formats/folded_reader.cpp src/formats/folded.cpp src/formats/text_lines.cpp src/formats/foreign.cpp src/profile/stacks.cpp src/profile/tally.cpp src/profile/frame_text.cpp src/core/text.cpp src/os/fd.cpp
// Whatever the reader accepts is written as clean text, which then reads back unchanged.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.h"
#include "core/text.h"
#include "formats/folded.h"
#include "formats/folded_reader.h"

namespace stacksnap {
namespace {

struct Converted : Sink {
  void write(std::string_view bytes) override { text += bytes; }
  int terminal() const override { return -1; }

  std::string text;
  uint64_t samples = 0;
};

Converted convert(std::string_view bytes) {
  const Fd file(memfd_create("profile", 0));
  if (pwrite(file.get(), bytes.data(), bytes.size(), 0) < 0) abort();
  Stacks stacks;
  Converted converted;
  const std::unique_ptr<Writer> writer = make_folded_writer({stacks, converted, true});
  FoldedReader reader(stacks, [&](const Sample& sample) { writer->add(sample); });
  reader.read(file, "profile");
  writer->finish({});
  converted.samples = reader.samples();
  return converted;
}

void check(std::string_view bytes) {
  Converted once;
  try {
    once = convert(bytes);
  } catch (const Error& error) {
    if (clean_text(error.what()) != error.what()) abort();
    return;
  }
  for (std::string_view rest = once.text; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    if (clean_text(line) != line) abort();
  }
  const Converted twice = convert(once.text);
  if (twice.text != once.text || twice.samples != once.samples) abort();
}

}  // namespace
}  // namespace stacksnap

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stacksnap::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
