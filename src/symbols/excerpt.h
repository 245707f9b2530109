// A few sections of a file, copied into a small ELF of their own for libdw to read. So libdw
// loads nothing that is not needed, and never touches a file that may shrink or change.
#pragma once

#include <elfutils/libdw.h>

#include <memory>

#include "symbols/elf_image.h"

namespace stacksnap {

class Excerpt {
 public:
  // A section is read from its sh_offset in `image`, and left out if it cannot be. Past the
  // image's budget, all are.
  Excerpt(const ElfImage& image, std::vector<Section> sections);
  Excerpt(const Excerpt&) = delete;
  Excerpt& operator=(const Excerpt&) = delete;

  Elf* elf() const { return elf_.get(); }
  Elf_Scn* last_section() const { return elf_getscn(elf(), count_); }
  // Null if libdw finds nothing that it can read.
  Dwarf* dwarf();
  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }

 private:
  std::string bytes_;
  size_t count_ = 0;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
};

}  // namespace stacksnap
