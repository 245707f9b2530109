// Finding the separate file that holds a module's symbols and DWARF.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "os/target_file.h"
#include "symbols/elf_image.h"
#include "symbols/options.h"

namespace stacksnap {

// What a file says of the debug file that belongs to it.
struct DebugLink {
  std::string build_id;  // in hex
  std::string name;      // a path, absolute or from the directory of the file that links to it
  std::optional<uint32_t> checksum;
};

// From the build id and .gnu_debuglink.
DebugLink debug_link(const ElfImage& image);
// From .gnu_debugaltlink or .debug_sup: the DWARF that dwz moved out to share between files.
std::optional<DebugLink> shared_dwarf_link(const ElfImage& image);

struct DebugFile {
  ElfImage image;  // holds the file open
  std::string path;
  bool is_ours = false;  // it is under our root, not the target's
};

std::optional<ElfImage> open_image(Tid tid, const RootedPath& place);

class DebugFiles {
 public:
  DebugFiles(const SymbolOptions& options, Notes& warnings);

  // Looks under the root of thread `tid`, then under ours, and takes only a file that is proven to
  // match and that `useful` accepts. `path` is that of the file that `link` came from.
  using Useful = bool (*)(const ElfImage&);
  std::optional<DebugFile> find(const DebugLink& link, Tid tid, const std::string& path,
                                Useful useful);

  // The .dwp files that are named for a module or its debug file. Each unit in them has an id to
  // show whether it matches.
  std::vector<DebugFile> packages(Tid tid, const RootedPath& module,
                                  const RootedPath& debug_file) const;

  // Any thread may call this.
  void stop_downloading() { cancelled_ = true; }

 private:
  // In debuginfod.cpp. The path of the file, in the client's cache.
  std::optional<std::string> download(const std::string& build_id);
  void give_up_on_servers(const std::string& why);

  std::atomic<bool> cancelled_ = false;
  std::vector<std::string> directories_;
  bool asks_servers_;
  Notes& warnings_;
};

}  // namespace stacksnap
