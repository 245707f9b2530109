#include "unwind/study.h"

#include "symbols/module.h"

namespace stacksnap {
namespace {

std::optional<Range> extent_of(const Place& place) {
  if (place.module == nullptr) return std::nullopt;
  return place.module->function_at(place.location().address);
}

std::optional<FrameShape> shape_from(CodeReader& code, Address start, std::optional<Range> extent,
                                     Address inside) {
  const FunctionFlow flow = follow_function(code, start, extent);
  const FrameShape* shape = flow.shape_at(inside);
  return shape != nullptr ? std::optional(*shape) : std::nullopt;
}

// A JIT compiles an endless loop with no return to follow, and says nowhere where it starts.
std::optional<FrameShape> shape_from_nearest_prologue(CodeReader& code, Address inside) {
  constexpr uint64_t kFurthest = uint64_t{32} << 10;
  for (Address start = inside; inside - start < kFurthest; --start) {
    const std::span<const uint8_t> bytes = code.after(start, arch::kLongestInstruction);
    if (bytes.empty()) break;
    if (arch::is_jit_prologue(bytes)) return shape_from(code, start, std::nullopt, inside);
  }
  return std::nullopt;
}

std::optional<WayOut> find_way_out(const AddressSpace& space, const Place& place) {
  CodeReader code = read_code(space, place.module);
  const CodeAddress here{place.in_file(), place.address.is_return};
  const std::optional<Range> extent = extent_of(place);
  std::optional<WayOut> ahead = follow_to_return(code, here, extent);
  if (ahead && !ahead->by_computed_jump) return ahead;

  std::optional<FrameShape> shape;
  if (extent) shape = shape_from(code, extent->start, extent, here.inside());
  if (place.module == nullptr) shape = shape_from_nearest_prologue(code, here.inside());
  const std::optional<FrameRule> rule = shape ? rule_from_shape(*shape, code.set()) : std::nullopt;
  return rule ? std::optional(WayOut{*rule}) : ahead;
}

}  // namespace

const std::optional<WayOut>& way_out(const AddressSpace& space, const Place& place) {
  auto& answer = place.site->way_out;
  if (!answer) answer.emplace(find_way_out(space, place));
  return *answer;
}

const std::optional<Distance>& fp_above_sp(const AddressSpace& space, const Place& place) {
  auto& answer = place.site->fp_above_sp;
  if (answer) return *answer;
  std::optional<FrameShape> shape;
  if (const std::optional<Range> extent = extent_of(place)) {
    CodeReader code = read_code(space, place.module);
    shape = shape_from(code, extent->start, extent, place.address.inside() - place.bias);
  }
  return answer.emplace(shape ? shape->sp.below_fp : std::nullopt);
}

}  // namespace stacksnap
