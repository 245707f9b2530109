// Whatever the reader accepts is written as clean text, which then reads back unchanged.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.h"
#include "core/text.h"
#include "formats/folded_reader.h"
#include "formats/format.h"

namespace stacksnap {
namespace {

struct Converted : Sink {
  void write(std::string_view bytes) override { text += bytes; }
  int terminal() const override { return -1; }

  std::string text;
  Amount total = 0;
  bool is_pair = false;
};

Converted convert(std::string_view bytes) {
  const Fd file(memfd_create("profile", 0));
  if (pwrite(file.get(), bytes.data(), bytes.size(), 0) < 0) abort();
  Stacks stacks;
  Converted converted;
  const std::unique_ptr<Writer> writer = make_folded_writer({stacks, converted, true});
  FoldedReader reader(stacks);
  TextLines lines(file, "profile");
  converted.is_pair = reader.read(lines);
  reader.hand_over(reader.unit(), [&](const Sample& sample) {
    writer->add(sample);
    converted.total += Amount{sample.count} * (1'000'000'000 / reader.unit());
  });
  writer->finish({.unit = reader.unit(), .has_pair = converted.is_pair});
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
  // A pair that has come down to one line reads as a name that ends in a number.
  if (once.is_pair) return;
  const Converted twice = convert(once.text);
  if (twice.text != once.text || twice.total != once.total) abort();
}

}  // namespace
}  // namespace stacksnap

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stacksnap::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
