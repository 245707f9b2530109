// Keeps clean text (core/text.h) from being read as syntax. Such text has no control characters.
#pragma once

#include <string>
#include <string_view>

namespace stacksnap {

// With its quotes.
inline std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

// For the content of an element; not for an attribute.
inline std::string xml_text(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    if (c == '&' || c == '<' || c == '>') {
      escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace stacksnap
