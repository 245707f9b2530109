#include "runtimes/scripts.h"

#include "symbols/bytes.h"

namespace stacksnap {

std::string short_source(std::string_view path) {
  for (const std::string_view packages : {"/node_modules/", "/vendor/", "/gems/"}) {
    const size_t at = path.rfind(packages);
    if (at != path.npos) return std::string(path.substr(at + packages.size()));
  }
  const size_t name = path.rfind('/');
  if (name == path.npos ||
      (!path.starts_with('/') && !path.starts_with("file:") && !path.starts_with('.')))
    return std::string(path);
  size_t start = 0;
  for (const std::string_view folder : {"/src/", "/lib/", "/app/", "/dist/"})
    start = std::max(start, path.rfind(folder) + 1);
  // So many files have this name that it takes their folder to tell them apart.
  if (start == 0 && name > 0 && path.substr(name).starts_with("/index."))
    start = path.rfind('/', name - 1) + 1;
  return std::string(path.substr(start != 0 ? start : name + 1));
}

std::shared_ptr<const ScriptFunction> function_by_lines(const Runtime& language, std::string name,
                                                        std::string file, int first_line) {
  const auto line_at = [](std::string_view, int first, int line) {
    return line > 0 ? line : first;
  };
  return std::make_shared<const ScriptFunction>(ScriptFunction{
      new_function_serial(), std::move(name), std::move(file), first_line, {}, line_at, &language});
}

std::string c_string(const Memory& memory, Address address, size_t most) {
  return address != 0 ? std::string(string_at(memory.bytes(address, most), 0)) : "";
}

std::string utf8_of(std::u16string_view units) {
  std::string text;
  for (size_t at = 0; at < units.size(); ++at) {
    uint32_t point = units[at];
    if (point >> 10 == 0x36 && at + 1 < units.size() && units[at + 1] >> 10 == 0x37)
      point = 0x10000 + ((point & 0x3ff) << 10 | (units[++at] & 0x3ff));
    append_utf8(text, point);
  }
  return text;
}

std::vector<Tid> ids_of_pthread(const Memory& memory, Address pthread) {
  // In the C library's own data: glibc's on either processor, then musl's. What else lies there is
  // zero, random, or half of a pointer.
  constexpr size_t kPlaces[] = {720, 208, 48, 56, 32, 40};
  const std::string data = memory.bytes(pthread, kPlaces[0] + 8);
  std::vector<Tid> ids;
  for (const size_t place : kPlaces) {
    const auto id = value_at<Tid>(data, place);
    if (id > 0 && id <= 1 << 22 && value_at<uint32_t>(data, place + 4) < 4096) ids.push_back(id);
  }
  return ids;
}

}  // namespace stacksnap
