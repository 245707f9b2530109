#include "formats/text_lines.h"

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>

#include "core/error.h"
#include "core/text.h"

namespace stacksnap {
namespace {

constexpr size_t kBlockSize = 128 << 10;
constexpr size_t kHeadSize = 4096;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// zlib passes a file that is not gzip through as it is.
gzFile open_unzipped(const Fd& file) {
  const int copy = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  gzFile opened = gzdopen(copy, "rb");
  if (opened == nullptr && copy >= 0) close(copy);
  return opened;
}

}  // namespace

TextLines::TextLines(const Fd& file, std::string name)
    : name_(std::move(name)), file_(open_unzipped(file), gzclose) {
  if (!file_) throw Error(fmt::format("cannot read {}: {}", name_, errno_text(errno)));
  read_block(text_);

  // Without a byte order mark, ASCII in UTF-16 shows by a zero in every other byte.
  const auto zeros_from = [&](size_t at) {
    return text_.size() >= 4 && text_[at] == 0 && text_[at + 2] == 0 && text_[1 - at] != 0 &&
           text_[3 - at] != 0;
  };
  if (text_.starts_with("\xff\xfe") || zeros_from(1)) encoding_ = Encoding::Utf16Little;
  if (text_.starts_with("\xfe\xff") || zeros_from(0)) encoding_ = Encoding::Utf16Big;
  if (encoding_ != Encoding::Bytes) {
    units_.swap(text_);
    decode_units();
  }

  // A last carriage return may be the first half of a CRLF.
  if (text_.find('\n') == text_.npos && text_.find('\r') < text_.size() - 1) ending_ = '\r';
  head_ = text_.substr(text_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0, kHeadSize);
}

std::optional<std::string_view> TextLines::next() {
  size_t end = text_.find(ending_, start_);
  while (end == text_.npos) {
    text_.erase(0, std::exchange(start_, 0));
    const size_t searched = text_.size();
    if (searched > kLongestLine || !read_more()) break;
    end = text_.find(ending_, searched);
  }
  if (start_ == text_.size()) return std::nullopt;

  ++number_;
  had_ending_ = end != text_.npos;
  std::string_view line = std::string_view(text_).substr(start_, end - start_);
  start_ = had_ending_ ? end + 1 : text_.size();
  if (line.size() > kLongestLine) {
    throw Error(here(fmt::format("the line is over the limit of {} MiB; is this a profile?",
                                 kLongestLine >> 20)));
  }
  // On any line, as files get joined with cat.
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

std::string TextLines::whole() {
  while (read_more()) {
    if (text_.size() <= kLargestWhole) continue;
    throw Error(
        fmt::format("{}: unpacked, it is over the limit of {} MiB; save it as folded stacks", name_,
                    kLargestWhole >> 20));
  }
  if (is_cut_) throw Error(name_ + ": its gzip data is cut short; copy it again");
  return std::move(text_);
}

bool TextLines::read_block(std::string& into) {
  const size_t had = into.size();
  into.resize(had + kBlockSize);
  const int got = gzread(file_.get(), into.data() + had, kBlockSize);
  const int cause = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(fmt::format("cannot read {}: {}", name_, errno_text(cause)));
  if (got < 0) throw Error(fmt::format("{}: its gzip data is damaged; copy it again", name_));
  is_cut_ |= status == Z_BUF_ERROR;
  into.resize(had + got);
  return got > 0;
}

bool TextLines::read_more() {
  if (encoding_ == Encoding::Bytes) return read_block(text_);
  if (!read_block(units_)) return false;
  decode_units();
  return true;
}

// Not iconv, whose converters a static binary would have to load.
void TextLines::decode_units() {
  const size_t high = encoding_ == Encoding::Utf16Little ? 1 : 0;
  const auto unit_at = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(units_[at + high]) << 8 |
           static_cast<uint8_t>(units_[at + 1 - high]);
  };
  size_t at = 0;
  for (; at + 2 <= units_.size(); at += 2) {
    uint32_t point = unit_at(at);
    if ((point & 0xfc00) == 0xd800) {
      if (at + 4 > units_.size()) break;
      if (const uint32_t low = unit_at(at + 2); (low & 0xfc00) == 0xdc00) {
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        at += 2;
      }
    }
    append_utf8(text_, point);
  }
  units_.erase(0, at);
}

}  // namespace stacksnap
