#include "unwind/study.h"

#include <algorithm>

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

// A .cold part, such as a catch block, works in the frame of the function that it jumps back to.
std::optional<Distance> fixed_frame_behind(Module& module, CodeReader& code,
                                           const FunctionFlow& cold) {
  for (const arch::Target& exit : cold.exits) {
    if (exit.kind != arch::Target::Kind::Direct) continue;
    const std::optional<Range> parent = module.function_at(FileAddress{exit.address});
    if (!parent || parent->start == exit.address) continue;
    const FunctionFlow flow = follow_function(code, parent->start, parent);
    const FrameShape* shape = flow.shape_at(exit.address);
    const bool grows = std::ranges::any_of(flow.visits, [](const auto& visit) {
      return visit.second.before.sp.below_entry.most == Distance::kUnbounded;
    });
    return shape != nullptr && !grows ? shape->sp.below_fp : std::nullopt;
  }
  return std::nullopt;
}

std::optional<Distance> find_fp_above_sp(const AddressSpace& space, const Place& place) {
  const std::optional<Range> extent = extent_of(place);
  if (!extent) return std::nullopt;
  CodeReader code = read_code(space, place.module);
  const FunctionFlow flow = follow_function(code, extent->start, extent);
  const FrameShape* shape = flow.shape_at(place.address.inside() - place.bias);
  if (shape == nullptr) return std::nullopt;
  if (shape->sp.below_fp) return shape->sp.below_fp;

  const std::optional<Distance> frame = fixed_frame_behind(*place.module, code, flow);
  if (!frame) return std::nullopt;
  const Distance& own = shape->sp.below_entry;
  return Distance{frame->least + own.least, frame->most + own.most};
}

}  // namespace

const std::optional<WayOut>& way_out(const AddressSpace& space, const Place& place) {
  auto& answer = place.site->way_out;
  if (!answer) answer.emplace(find_way_out(space, place));
  return *answer;
}

const std::optional<Distance>& fp_above_sp(const AddressSpace& space, const Place& place) {
  auto& answer = place.site->fp_above_sp;
  if (!answer) answer.emplace(find_fp_above_sp(space, place));
  return *answer;
}

}  // namespace stacksnap
