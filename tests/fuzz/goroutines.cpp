// The input is all of a process's memory, which is searched for its types and its variables.
#include <cstdlib>

#include "bytes.h"
#include "runtimes/go/reader.h"

using namespace stacksnap;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto memory = std::make_shared<Bytes>();
  memory->all = {data, size};
  const auto fields = go::find_fields(*memory, {reinterpret_cast<const char*>(data), size}, 0);
  // Without them, a small layout lets the rest be reached.
  go::GoLayout layout{
      fields.value_or(go::GoFields{0, 16, 24, 32, 32, 40, 48, 56, 64, 72, 80, 68, 88, 96}),
      {"waiting", "sleep"},
      {0, size},
      {0, size}};
  go::find_variables(*memory, layout);
  const TaskReader read =
      go::make_task_reader(memory, layout, [](Address pc) -> std::optional<TableFrame> {
        if (pc % 7 == 0) return std::nullopt;
        return TableFrame{pc % 4 * 8,
                          pc % 5 == 0,
                          false,
                          pc % 3 == 0,
                          static_cast<uint32_t>(pc % 64),
                          static_cast<uint8_t>(pc % 8)};
      });
  for (const size_t most : {SIZE_MAX, size_t{2}}) {
    const TaskList list = read({most, 0, most > 2, most == 2});
    for (const TaskGroup& group : list.groups) {
      if (group.count == 0 || group.count % list.weight != 0) abort();
    }
  }
  return 0;
}
