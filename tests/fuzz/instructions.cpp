// A target's machine code, for both decoders and both ways of following it.
#include <algorithm>
#include <cstdlib>

#include "unwind/from_entry.h"
#include "unwind/to_return.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stacksnap;
  const std::span bytes(data, size);
  const Range extent{0x1000, 0x1000 + size};
  const auto source = [&](Address address, std::span<uint8_t> into) {
    if (address < extent.start || address + into.size() > extent.end) std::abort();
    std::ranges::copy(bytes.subspan(address - extent.start, into.size()), into.begin());
    return into.size();
  };
  for (const arch::InstructionSet* set : {&arch::kX86_64, &arch::kAarch64}) {
    const std::optional<arch::Instruction> first = set->decode(bytes, extent.start);
    if (first && (first->length == 0 || first->length > size)) std::abort();
    set->call_before(bytes, extent.end, extent);
    set->refers_to(bytes, extent.start, extent.start);

    CodeReader code(source, extent, *set);
    for (const std::optional<Range> known : {std::optional(extent), std::optional<Range>()}) {
      follow_to_return(code, {extent.start, known.has_value()}, known);
      for (const auto& [address, visit] : follow_function(code, extent.start, known).visits) {
        if (visit.before.sp.below_entry.least > visit.before.sp.below_entry.most) std::abort();
        rule_from_shape(visit.before, *set);
      }
    }
  }
  return 0;
}
