// Whatever the reader accepts makes a report of clean text.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.h"
#include "core/text.h"
#include "formats/format.h"
#include "formats/jsonl_reader.h"

namespace stacksnap {
namespace {

struct CleanLines : Sink {
  void write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::string_view line = take_until(bytes, '\n');
      if (clean_text(line) != line) abort();
    }
  }
  int terminal() const override { return -1; }
};

void report(const Fd& file, Sink& sink) {
  Stacks stacks;
  const std::unique_ptr<Writer> writer = make_report_writer({stacks, sink});
  JsonlReader reader(stacks, [&](const Record& record) {
    StackId stack = kEmptyStack;
    for (const FrameId frame : record.named.frames) stack = stacks.push(stack, frame);
    if (record.cgroup) writer->add_throttling(*record.cgroup);
    writer->add({stack, 1, &record.named.origin, record.round, record.cpu});
  });
  TextLines lines(file, "recording");
  reader.read(lines);
  writer->finish(reader.run());
}

}  // namespace
}  // namespace stacksnap

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const stacksnap::Fd file(memfd_create("recording", 0));
  if (pwrite(file.get(), data, size, 0) < 0) abort();
  stacksnap::CleanLines sink;
  try {
    stacksnap::report(file, sink);
  } catch (const stacksnap::Error& error) {
    sink.write(error.what());
  }
  return 0;
}
