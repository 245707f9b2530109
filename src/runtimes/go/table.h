// The table that Go's runtime walks its own stacks with, and that stripping leaves in place.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/code_table.h"

namespace stacksnap {

// A TableFrame's `kind`, for the runtime's functions that have no ordinary caller, or whose
// first argument says what is awaited.
enum GoKind : uint8_t {
  kOrdinary,
  kSystemStack,
  kMoreStack,
  kCallC,
  kCallback,
  kInterruption,
  kSemaphore,
  kPollWait
};

// The runtime's moduledata, in file addresses. Fields are added in its middle from time to time, so
// for the later ones there are only candidates, to be checked.
class GoModule {
 public:
  explicit GoModule(const ElfImage& image);

  uint64_t text() const { return word(22); }
  Range data() const { return {word(26), word(27)}; }
  Range bss() const { return {word(28), word(29)}; }
  Range plain_bss() const { return {word(30), word(31)}; }
  std::vector<Range> possible_types() const;
  uint64_t word(size_t index) const;

 private:
  std::string bytes_;
};

class GoTable final : public CodeTable {
 public:
  // Each is null unless the table is that of Go 1.18 or later.
  static std::unique_ptr<CodeTable> load(const ElfImage& image);
  // `text` and `function_data` are the addresses that its offsets count from; 0 if unknown.
  static std::unique_ptr<GoTable> parse(std::string bytes, uint64_t text, uint64_t function_data);

  // A function's record is the runtime's _func, and all that follows it.
  std::optional<Function> function_at(uint64_t address) const override;
  std::optional<TableFrame> frame_at(uint64_t address) const override;
  std::vector<SourceFrame> source_at(uint64_t address, const ByteSource& loaded) const override;
  bool knows_inlined_calls() const override { return function_data_ != 0; }
  size_t size() const override { return bytes_.size(); }

 private:
  enum class Part { Names = 4, UnitFiles, FileNames, Values, Functions };

  std::string_view part(Part which) const;
  bool has_start_lines() const;
  bool has_sound_inline_trees(const ByteSource& loaded) const;
  size_t record_size() const { return has_start_lines() ? 44 : 40; }
  std::optional<int32_t> value(const Function& function, size_t field, uint64_t address) const;
  std::vector<SourceFrame> calls_at(const Function& function, uint64_t address,
                                    const ByteSource& loaded) const;
  SourceFrame position(const Function& function, std::string_view name, uint64_t address) const;

  std::string bytes_;
  uint64_t text_ = 0;
  uint64_t function_data_ = 0;
};

}  // namespace stacksnap
