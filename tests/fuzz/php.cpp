// The input is all of a process's memory, with PHP's globals at its start.
#include "bytes.h"
#include "runtimes/php/reader.h"

using namespace stacksnap;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto memory = std::make_shared<Bytes>();
  memory->all = {data, size};
  const php::Anchors anchors{.executor = 8, .server = 64, .modules = 16, .evaluator = 1};
  const auto reader = php::make_reader(
      {memory, nullptr, {{.facts = anchors}}, {.lines = true, .holders = true, .hurried = false}});
  // The second time, what the first has learned is checked.
  for (int round = 0; round < 2; ++round) {
    Snapshot copy;
    reader->read_still(1, copy);
    if (!copy.script) break;
    check(copy.script->frames);
    if (copy.script->request.find('?', copy.script->request.rfind(' ')) != std::string::npos)
      abort();
  }
  return 0;
}
