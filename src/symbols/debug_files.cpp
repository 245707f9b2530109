#include "symbols/debug_files.h"

#include <zlib.h>

#include <cstdlib>
#include <memory>

#include "core/text.h"
#include "os/target_file.h"
#include "symbols/bytes.h"

namespace stacksnap {
namespace {

constexpr const char* kSystemDirectory = "/usr/lib/debug";

uint32_t checksum_of(const ElfImage& image) {
  constexpr uint64_t kLargestFile = uint64_t{4} << 30;
  std::vector<uint8_t> chunk(1 << 16);
  uLong sum = crc32(0, nullptr, 0);
  for (uint64_t at = 0, got = 0; at < kLargestFile && (got = image.read(at, chunk)); at += got) {
    sum = crc32(sum, chunk.data(), got);
  }
  return sum;
}

// DWARF 5's .debug_sup: a version, whether this is the shared file, its name, and its checksum.
std::optional<DebugLink> supplement_in(const ElfImage& image, bool is_shared_file) {
  const std::string contents = image.contents(image.section(".debug_sup"));
  if (contents.size() < 4 || (contents[2] != 0) != is_shared_file) return std::nullopt;
  const std::string_view name = string_at(contents, 3);
  std::string_view rest = bytes_from(contents, 4 + name.size());
  const uint64_t size = take_varint(rest);
  return DebugLink{to_hex(rest.substr(0, size)), std::string(name)};
}

bool belongs(const ElfImage& image, const DebugLink& link) {
  const auto supplement = supplement_in(image, true);
  const std::string id = supplement ? supplement->build_id : image.build_id();
  if (!id.empty() && !link.build_id.empty()) return id == link.build_id;
  return link.checksum && checksum_of(image) == *link.checksum;
}

// The places that gdb looks in, for a file at `path`, with `store` in place of /usr/lib/debug.
std::vector<std::string> paths_in(const std::string& store, const DebugLink& link,
                                  const std::string& path) {
  std::vector<std::string> paths;
  const std::string& id = link.build_id;
  if (id.size() > 2) {
    paths.push_back(store + "/.build-id/" + id.substr(0, 2) + '/' + id.substr(2) + ".debug");
  }
  if (link.name.empty()) return paths;
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  paths.push_back(store + directory + link.name);
  // Packages name /lib/x, which the kernel shows as /usr/lib/x where the two are merged.
  if (directory.starts_with("/usr/")) paths.push_back(store + directory.substr(4) + link.name);
  return paths;
}

std::vector<RootedPath> places_for(const DebugLink& link, const RootedPath& owner,
                                   const std::vector<std::string>& directories) {
  std::vector<RootedPath> places;
  const auto add_under = [&](const std::string& root) {
    for (std::string& path : paths_in(kSystemDirectory, link, owner.path)) {
      places.push_back({root, std::move(path)});
    }
    if (link.name.empty()) return;
    const std::string directory = owner.path.substr(0, owner.path.rfind('/') + 1);
    places.push_back({root, link.name.starts_with('/') ? link.name : directory + link.name});
    places.push_back({root, directory + ".debug/" + link.name});
  };
  add_under(owner.root);
  for (const std::string& directory : directories) {
    for (std::string& path : paths_in(directory, link, owner.path)) {
      places.push_back({"/", std::move(path)});
    }
    // A flat folder of debug files, or of the programs before they were stripped.
    const auto flat = [&](const std::string& path) {
      return directory + '/' + std::string(file_name(path));
    };
    if (!link.name.empty()) places.push_back({"/", flat(link.name)});
    places.push_back({"/", flat(owner.path) + ".debug"});
    places.push_back({"/", flat(owner.path)});
  }
  add_under("/");
  return places;
}

}  // namespace

std::optional<ElfImage> open_image(Tid tid, const RootedPath& place) {
  TargetFile opened = open_regular(tid, place);
  if (!opened) return std::nullopt;
  return ElfImage::parse(bytes_in_file(std::move(opened)));
}

DebugLink debug_link(const ElfImage& image) {
  DebugLink link{.build_id = image.build_id()};
  const std::string contents = image.contents(image.section(".gnu_debuglink"));
  link.name = string_at(contents, 0);
  if (!link.name.empty()) {
    link.checksum = value_at<uint32_t>(contents, (link.name.size() + 4) & ~size_t{3});
  }
  return link;
}

std::optional<DebugLink> shared_dwarf_link(const ElfImage& image) {
  const std::string contents = image.contents(image.section(".gnu_debugaltlink"));
  const std::string_view name = string_at(contents, 0);
  if (name.empty()) return supplement_in(image, false);
  return DebugLink{to_hex(bytes_from(contents, name.size() + 1)), std::string(name)};
}

DebugFiles::DebugFiles(const SymbolOptions& options, Notes& warnings)
    : asks_servers_(options.debuginfod), warnings_(warnings) {
  for (const std::string& directory : options.debug_dirs) {
    const std::unique_ptr<char, void (*)(void*)> whole(realpath(directory.c_str(), nullptr), free);
    if (whole && Fd::open(whole.get(), O_PATH | O_DIRECTORY)) {
      directories_.emplace_back(whole.get());
    } else {
      warnings.add("--debug-dir " + clean_text(directory) + " is not a directory; check the path");
    }
  }
  const char* servers = getenv("DEBUGINFOD_URLS");
  if (asks_servers_ && (!servers || trim(servers).empty())) {
    give_up_on_servers("no server is named; set DEBUGINFOD_URLS");
  }
}

std::vector<DebugFile> DebugFiles::packages(Tid tid, const RootedPath& module,
                                            const RootedPath& debug_file) const {
  std::vector<RootedPath> places{module};
  if (debug_file.path != module.path) places.push_back(debug_file);
  for (const std::string& directory : directories_) {
    places.push_back({"/", directory + '/' + std::string(file_name(module.path))});
  }
  std::vector<DebugFile> found;
  for (RootedPath& place : places) {
    place.path += ".dwp";
    if (auto image = open_image(tid, place)) found.push_back({std::move(*image), place.path});
  }
  return found;
}

std::optional<DebugFile> DebugFiles::find(const DebugLink& link, Tid tid, const std::string& path,
                                          Useful useful) {
  if (link.build_id.empty() && !link.checksum) return std::nullopt;
  std::string stranger;
  const auto consider = [&](const RootedPath& place) -> std::optional<DebugFile> {
    auto image = open_image(tid, place);
    if (!image || !useful(*image)) return std::nullopt;
    if (belongs(*image, link)) return DebugFile{std::move(*image), place.path, place.root == "/"};
    if (stranger.empty()) stranger = place.path;
    return std::nullopt;
  };
  for (const RootedPath& place : places_for(link, rooted_path(tid, path), directories_)) {
    if (auto file = consider(place)) return file;
  }
  if (const auto fetched = download(link.build_id)) {
    if (auto file = consider({"/", *fetched})) return file;
  }
  if (!stranger.empty()) {
    warnings_.add(clean_text(stranger) + " does not match " + clean_text(path) +
                  " and was not used; give the debug file of the same build with --debug-dir");
  }
  return std::nullopt;
}

}  // namespace stacksnap
