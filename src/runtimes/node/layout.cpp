// Finds V8's offsets and its builtins in a file.
#include "runtimes/node/reader.h"
#include "symbols/bytes.h"
#include "symbols/exports.h"

namespace stacksnap::node {
namespace {

// V8's builtins are a block of megabytes with no unwind table, and have no symbol that stripping
// leaves. So they are the widest gap in the index of those tables.
Range find_builtins(const ElfImage& image) {
  constexpr size_t kHeader = 12, kFunctionSize = 12;
  const Elf64_Phdr* index = image.segment(PT_GNU_EH_FRAME);
  if (index == nullptr) return {};
  const std::string table = image.loaded(index->p_vaddr, index->p_filesz);
  const auto address = [&](size_t at) { return index->p_vaddr + value_at<int32_t>(table, at); };
  Range widest;
  for (size_t at = kHeader; at + 16 <= table.size(); at += 8) {
    if (address(at + 8) - address(at) <= std::max<uint64_t>(widest.size(), 1 << 19)) continue;
    const Address end =
        address(at) + value_at<uint32_t>(image.loaded(address(at + 4) + kFunctionSize, 4), 0);
    if (end + widest.size() < address(at + 8)) widest = {end, address(at + 8)};
  }
  return widest;
}

}  // namespace

std::any detect(const ElfImage& image, const Exports& exports) {
  // The first of the names that there is. A field's ends in its type, which changes.
  const auto number = [&](std::initializer_list<std::string> names, int otherwise = -1) {
    for (const std::string& name : names) {
      if (const auto at = exports.find(name.starts_with('_') ? name : "v8dbg_" + name))
        return value_at<int>(image.loaded(*at, 4), 0);
    }
    return otherwise;
  };
  const int major = number({"_ZN2v88internal7Version6major_E"});
  if (major < 0) return {};
  const std::string shared = "class_SharedFunctionInfo__";
  // Those with no symbol are from code.h, bytecode-array.tq and deoptimization-data.h of V8 10
  // to 14.
  const Layout layout{
      .major = major,
      .shared = number({"class_JSFunction__shared__SharedFunctionInfo"}),
      .name = number({shared + "name_or_scope_info__Object",
                      shared + "name_or_scope_info__Tagged_Object_",
                      shared + "name_or_scope_info__Tagged_NameOrScopeInfoT_"}),
      .script = number(
          {shared + "script_or_debug_info__HeapObject", shared + "script__Tagged_HeapObject_"}),
      .first_variable = number({"scopeinfo_idx_first_vars"}),
      .bytecodes = major < 12 ? 54 : number({"class_BytecodeArray__data__uintptr_t"}),
      .bytecode_positions = major < 12 ? 32 : 24,
      .code_data = major < 12 ? 16 : 8,
      .code_positions = major < 12 ? 24 : 16,
      .code_flags = number({"class_Code__flags__uint32_t"}, 48),
      .code_size = number({"class_Code__instruction_size__int"}, 56),
      .literals = number({"DeoptimizationDataLiteralArrayIndex"}, 2),
      .own_function = number({"DeoptimizationDataSharedFunctionInfoIndex",
                              "DeoptimizationDataWrappedSharedFunctionInfoIndex"},
                             6),
      .baseline_kind = number({"CodeKindBaseline"}),
      .wasm_frame = number({"frametype_WasmFrame"}),
      .code_type =
          number({"type_InstructionStream__INSTRUCTION_STREAM_TYPE", "type_Code__CODE_TYPE"}),
      .bytecode_type = number({"type_BytecodeArray__BYTECODE_ARRAY_TYPE"}),
      .shared_type = number({"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"}),
      .scope_type = number({"type_ScopeInfo__SCOPE_INFO_TYPE"}),
      .script_type = number({"type_Script__SCRIPT_TYPE"})};
  const Range builtins = find_builtins(image);
  // Compressed pointers, as in Electron, would halve the offsets.
  const bool is_known =
      major >= 10 && major <= 14 && number({"class_FixedArray__data__uintptr_t"}) == 16 &&
      builtins.size() > 0 &&
      std::min({layout.shared, layout.name, layout.script, layout.first_variable, layout.bytecodes,
                layout.baseline_kind, layout.code_type, layout.bytecode_type, layout.shared_type,
                layout.scope_type, layout.script_type}) > 0;
  return Anchors{is_known ? std::optional(layout) : std::nullopt, builtins};
}

}  // namespace stacksnap::node
