// The lines of a text file as people really have it: gzipped, in UTF-16, with any line ending.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "os/fd.h"

struct gzFile_s;

namespace stacksnap {

// Failures throw Error, which starts with `name`.
class TextLines {
 public:
  static constexpr size_t kLongestLine = 64 << 20;
  static constexpr size_t kLargestWhole = 256 << 20;

  TextLines(const Fd& file, std::string name);

  const std::string& name() const { return name_; }

  // The file's first bytes, unzipped and in UTF-8.
  const std::string& head() const { return head_; }

  // Valid until the next call. It may keep a carriage return at its end.
  std::optional<std::string_view> next();

  // All of it, in place of next().
  std::string whole();

  // Of the line that next() gave last.
  uint64_t number() const { return number_; }
  bool had_ending() const { return had_ending_; }
  // `text`, after the file's name and that line's number.
  std::string here(std::string_view text) const {
    return name_ + ':' + std::to_string(number_) + ": " + std::string(text);
  }

  // Whether the file ended in the middle of its gzip stream.
  bool is_cut() const { return is_cut_; }
  std::string cut_text() const {
    return name_ + ": its gzip data is cut short; what came before the cut was read";
  }

 private:
  enum class Encoding { Bytes, Utf16Little, Utf16Big };

  bool read_block(std::string& into);
  bool read_more();
  void decode_units();

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  Encoding encoding_ = Encoding::Bytes;
  char ending_ = '\n';
  std::string head_;
  std::string units_;  // UTF-16 that is not yet in text_
  std::string text_;
  size_t start_ = 0;  // in text_, of the next line
  uint64_t number_ = 0;
  bool had_ending_ = true;
  bool is_cut_ = false;
};

}  // namespace stacksnap
