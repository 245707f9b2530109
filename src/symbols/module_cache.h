// Which module a mapping is of. Each is read once, for every process that maps it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "os/mapped_file.h"
#include "symbols/module.h"

namespace stacksnap {

class ModuleCache {
 public:
  explicit ModuleCache(SymbolContext& context) : context_(context) {}

  // `mapping` is one of `space`'s own. Null if it is not of an ELF file that can be read.
  Module* find(const AddressSpace& space, const Mapping& mapping);

  // Forgets the address spaces that were not asked about since the last call, and all but the
  // latest of the modules that nothing maps.
  void trim();

 private:
  // A file is known by its version, and a part of one by its offset too; an image in memory by its
  // build id.
  using Key = std::pair<FileVersion, std::string>;

  struct Known {
    std::shared_ptr<Module> module;
    // Its latest use: in which address space and process, and after how many calls of trim().
    uint64_t space = 0;
    Pid pid = 0;
    uint64_t used = 0;
  };

  // What one mapping turned out to be.
  struct Placement {
    std::shared_ptr<Known> known;
    std::optional<size_t> origin;  // the index of the mapping that it can be read through
  };

  struct Space {
    std::vector<std::optional<Placement>> placements;  // one for each mapping
    uint64_t used = 0;
  };

  // None if the file cannot be opened, which leaves the process's memory.
  std::optional<Placement> place_by_file(const AddressSpace& space, const Mapping& mapping);
  Placement place_by_memory(const AddressSpace& space, const Mapping& mapping);
  std::shared_ptr<Known> load(Key key, const ElfImage& image, Origin origin);
  std::shared_ptr<Known> earlier_version(Pid pid, const FileVersion& file, uint64_t start) const;

  SymbolContext& context_;
  std::map<Key, std::shared_ptr<Known>> modules_;
  std::unordered_map<uint64_t, Space> spaces_;
  uint64_t trims_ = 0;
};

}  // namespace stacksnap
