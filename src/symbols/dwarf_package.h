// A .dwp file: the .dwo files of a program, packed into one.
#pragma once

#include "symbols/excerpt.h"

namespace stacksnap {

// Those of a .dwo or .dwp file that inlined calls need.
std::vector<Section> split_sections(const ElfImage& file);

// libdw reads packages only from 0.191, and only by a path that it makes up itself. So a unit is
// cut out here, and handed over as the .dwo file that it once was.
class DwarfPackage {
 public:
  explicit DwarfPackage(const ElfImage& file);

  // Null if the package has no such unit, or is damaged.
  std::unique_ptr<Excerpt> unit(uint64_t id) const;
  size_t size() const { return whole_.size(); }

 private:
  std::string_view section(std::string_view name) const;
  uint64_t row_of(uint64_t id) const;

  Excerpt whole_;
  std::optional<ElfImage> image_;  // of `whole_`
  std::string_view index_;
};

}  // namespace stacksnap
