#include "symbols/names.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <csetjmp>
#include <cstdlib>
#include <memory>

#include "core/runtime.h"
#include "core/text.h"

namespace stacksnap {
namespace {

// The C++ demangler works on the stack, in proportion to the symbol.
constexpr size_t kLongestSymbol = 8192;
// Back references let a short symbol stand for gigabytes.
constexpr size_t kLongestName = 16384;

bool is_clone_suffix(std::string_view word) {
  constexpr std::string_view kWords[] = {"cold", "isra",       "part",   "constprop",   "lto_priv",
                                         "llvm", "localalias", "__uniq", "specialized", "clone",
                                         "cfi",  "__part",     "abi0"};
  return std::find(std::begin(kWords), std::end(kWords), word) != std::end(kWords) ||
         (!word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos);
}

struct Output {
  std::string text;
  std::jmp_buf too_long;
};

void append(const char* text, size_t length, void* opaque) {
  Output& output = *static_cast<Output*>(opaque);
  output.text.append(text, length);
  if (output.text.size() > kLongestName) std::longjmp(output.too_long, 1);
}

// In Rust's older mangling, libiberty gives up on a word at its first letter beyond ASCII.
std::string finish_rust_escapes(std::string_view rest) {
  constexpr std::pair<std::string_view, std::string_view> kEscapes[] = {
      {"$LT$", "<"}, {"$GT$", ">"}, {"$LP$", "("}, {"$RP$", ")"}, {"$RF$", "&"},  {"$BP$", "*"},
      {"$SP$", "@"}, {"$C$", ","},  {"..", "::"},  {".>", "->"},  {".$GT$", "->"}};
  std::string name;
  while (!rest.empty()) {
    const auto* escape =
        std::ranges::find_if(kEscapes, [&](auto& e) { return rest.starts_with(e.first); });
    std::string_view after = rest.starts_with("$u") ? rest.substr(2) : "";
    const auto point = parse_number<uint32_t>(take_until(after, '$'), 16);
    if (escape != std::end(kEscapes)) {
      name += escape->second;
      rest.remove_prefix(escape->first.size());
    } else if (point && *point <= 0x10ffff) {
      append_utf8(name, *point);
      rest = after;
    } else {
      name += rest.front();
      rest.remove_prefix(1);
    }
  }
  return name;
}

// libiberty has no way to be told to stop, but these entries keep their state on the stack.
bool demangle(const char* symbol, Output& output) {
  if (setjmp(output.too_long) != 0) {
    output.text.resize(kLongestName);
    output.text += "...";
    return true;
  }
  // Rust first: its older symbols are valid C++ ones too.
  if (rust_demangle_callback(symbol, 0, append, &output)) {
    if (symbol[1] == 'Z') output.text = finish_rust_escapes(output.text);
    return true;
  }
  output.text.clear();
  return cplus_demangle_v3_callback(symbol, DMGL_NO_RECURSE_LIMIT, append, &output) != 0;
}

void drop_abi_tags(std::string& name) {
  for (size_t at = 0; (at = name.find("[abi:", at)) != std::string::npos;) {
    const size_t end = name.find(']', at);
    name.erase(at, end == std::string::npos ? end : end + 1 - at);
  }
}

// The demangler keeps those of the function that a thunk leads to.
void drop_parameters(std::string& name) {
  size_t at = name.rfind(')');
  for (int depth = 0; at != std::string::npos; --at) {
    depth += (name[at] == ')') - (name[at] == '(');
    if (depth == 0) return name.resize(at);
  }
}

std::optional<std::string> d_name(std::string symbol) {
  // A thunk, _DThn16_4shop..., is named for its method.
  if (symbol.starts_with("_DThn")) symbol.erase(2, symbol.find('_', 2) - 1);
  // This demangler cannot be stopped, and its back references can double a name at each turn.
  constexpr size_t kLongest = 512;
  constexpr long kMostReferences = 20;
  if (!symbol.starts_with("_D") || symbol.size() > kLongest ||
      std::ranges::count(symbol, 'Q') > kMostReferences) {
    return std::nullopt;
  }
  const std::unique_ptr<char, void (*)(void*)> text(dlang_demangle(symbol.c_str(), DMGL_DLANG),
                                                    std::free);
  if (!text) return std::nullopt;
  std::string name = text.get();
  drop_parameters(name);
  return name;
}

// camlShop__Cart__total_417, or from OCaml 5.1 camlShop__Cart.total_417, or with a $ for the dot.
std::optional<std::string> ocaml_name(const std::string& symbol) {
  constexpr std::string_view kPrefix = "caml";
  const size_t stamp = symbol.find_last_not_of("0123456789");
  if (!symbol.starts_with(kPrefix) || symbol[kPrefix.size()] < 'A' ||
      symbol[kPrefix.size()] > 'Z') {
    return std::nullopt;
  }
  std::string name(
      symbol.substr(0, symbol[stamp] == '_' ? stamp : symbol.size()).substr(kPrefix.size()));
  for (size_t at = 0; (at = name.find("__", at)) != name.npos;) name.erase(at, 1)[at] = '.';
  // An operator's characters are $ and two hex digits. No other name starts with a digit.
  for (size_t at = 0; (at = name.find('$', at)) != name.npos; ++at) {
    const auto code = parse_number<uint8_t>(name.substr(at + 1, 2), 16).value_or(0);
    const bool is_escape = code > ' ' && code <= '~';
    name.replace(at, is_escape ? 3 : 1, 1, is_escape ? static_cast<char>(code) : '.');
  }
  return name.find('.') != name.npos ? std::optional(name) : std::nullopt;
}

}  // namespace

std::string_view bare_symbol(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@', 1));
  if (symbol.starts_with("__GI_") && symbol.size() > 5) symbol.remove_prefix(5);
  // Rust's older mangling has dots of its own, up to the end of its hash.
  constexpr size_t kHashLength = 19;
  const size_t hash = symbol.starts_with("_ZN") ? symbol.rfind("17h") : std::string_view::npos;
  const bool hashed = hash != std::string_view::npos && hash + kHashLength < symbol.size() &&
                      symbol[hash + kHashLength] == 'E';
  for (size_t dot = hashed ? hash : 0; (dot = symbol.find('.', dot + 1)) != symbol.npos;) {
    std::string_view rest = symbol.substr(dot + 1);
    const std::string_view word = take_until(rest, '.');
    // gcc numbers these two. Without a number they are the author's own words.
    if (rest.empty() && (word == "part" || word == "clone")) continue;
    if (is_clone_suffix(word)) return symbol.substr(0, dot);
  }
  return symbol;
}

std::string source_name(std::string_view symbol) {
  const std::string bare(bare_symbol(symbol).substr(0, kLongestName));
  if (const auto name = d_name(bare)) return clean_text(*name);
  if (const auto name = ocaml_name(bare)) return clean_text(*name);
  for (const Runtime* runtime : runtimes()) {
    const std::string name = runtime->demangle != nullptr ? runtime->demangle(bare) : "";
    if (!name.empty()) return clean_text(name);
  }
  Output output;
  if (!is_mangled(bare) || bare.size() > kLongestSymbol || !demangle(bare.c_str(), output)) {
    return clean_text(bare);
  }
  drop_abi_tags(output.text);
  if (bare.starts_with("_ZTh") || bare.starts_with("_ZTv") || bare.starts_with("_ZTc")) {
    drop_parameters(output.text);
  }
  return clean_text(output.text.empty() ? bare : output.text);
}

}  // namespace stacksnap
