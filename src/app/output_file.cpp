#include "app/output_file.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <tuple>

#include "core/error.h"
#include "core/text.h"

namespace stacksnap {
namespace {

constexpr size_t kBufferSize = 64 << 10;
constexpr int kMostLinks = 40;
constexpr int kPollMilliseconds = 50;

// Opening one of these anew would lose its offset and O_APPEND, and fails for a socket.
std::optional<int> descriptor_named(std::string_view path) {
  if (path == "-") return STDOUT_FILENO;
  for (std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(folder)) return parse_number<int>(path.substr(folder.size()));
  }
  return std::nullopt;
}

struct Destination {
  std::optional<int> descriptor;
  FolderEntry entry;  // its folder is empty, and errno says why, if that cannot be opened
  bool by_link = false;
};

// Unlike realpath, this also follows a link to a file that does not exist yet.
Destination follow_links(std::string path) {
  Destination to;
  Fd& folder = to.entry.folder;
  for (int links = 0; links < kMostLinks; ++links, to.by_link = true) {
    to.descriptor = descriptor_named(path);
    if (to.descriptor) break;
    const size_t name_at = path.rfind('/') + 1;
    const std::string above = path.substr(0, name_at) + '.';
    folder = folder ? folder.open_in(above, O_PATH) : Fd::open(above, O_PATH);
    to.entry.name = path.substr(name_at);
    const auto link = folder ? read_link(to.entry.name, folder.get()) : std::nullopt;
    if (!link) break;
    path = *link;
  }
  return to;
}

// Of what has the name itself, be that a link.
std::optional<struct stat> status_of(const FolderEntry& entry) {
  struct stat status {};
  if (fstatat(entry.folder.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return std::nullopt;
  }
  return status;
}

bool is_at(const Fd& file, const FolderEntry& entry) {
  struct stat opened {};
  const auto named = status_of(entry);
  return fstat(file.get(), &opened) == 0 && named && named->st_dev == opened.st_dev &&
         named->st_ino == opened.st_ino;
}

std::string place_of(const struct stat& file) {
  return fmt::format("{}:{}", file.st_dev, file.st_ino);
}

// A pipe takes PIPE_BUF bytes whole or not at all, so its reader sees no part of a line.
std::string_view next_piece(std::string_view bytes) {
  if (bytes.size() <= PIPE_BUF) return bytes;
  const size_t newline = bytes.rfind('\n', PIPE_BUF - 1);
  return bytes.substr(0, newline == bytes.npos ? PIPE_BUF : newline + 1);
}

std::string_view remedy_for_errno(int error) {
  switch (error) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "make room, or choose another place with -o";
    case ENOENT:
      return "create its folder first";
    case EISDIR:
      return "give -o the name of a file";
    default:
      return "choose another place with -o";
  }
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : name_(path == "-" ? "stdout" : clean_text(path)) {
  open_path(path);
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) return;
  is_pipe_ = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
  is_terminal_ = isatty(file_.get()) != 0;
  if (!S_ISCHR(status.st_mode)) place_ = place_of(status);
}

// The path is opened as it was given, so that the kernel's rules on whose links to follow apply. A
// name that we came to by our own reading of the links is replaced only if it has that very file.
void OutputFile::open_path(const std::string& path) {
  Destination to = follow_links(path);
  if (to.descriptor) {
    file_ = Fd(fcntl(*to.descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!file_ || (fcntl(file_.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) fail(EBADF);
    return;
  }

  file_ = Fd::open(path, O_WRONLY | O_NOCTTY);
  if (!file_ && errno != ENOENT) fail(errno);
  struct stat status {};
  if (!file_) {
    if (fstat(to.entry.folder.get(), &status) != 0) fail(ENOENT);
    if (to.by_link) prove_dangling(path, to.entry);
    place_ = place_of(status) + '/' + to.entry.name;
    start_draft(std::move(to.entry));
  } else if (fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    has_old_content_ = true;
    if (is_at(file_, to.entry)) start_draft(std::move(to.entry));
    if (!draft_) return;
    // Only root may give a file away; anyone else gets a file of their own.
    std::ignore = fchown(draft_->fd(), status.st_uid, status.st_gid);
    fchmod(draft_->fd(), status.st_mode & ACCESSPERMS);
  }
}

// Only by making the file does the kernel show where a link to nothing leads.
void OutputFile::prove_dangling(const std::string& path, const FolderEntry& entry) const {
  if (!status_of(entry)) {
    const Fd made = Fd::open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK);
    if (!made) fail(errno);
    if (is_at(made, entry) && unlinkat(entry.folder.get(), entry.name.c_str(), 0) == 0) return;
  }
  throw Error(fmt::format(
      "cannot write {}: a link there changed as we opened it; choose a folder that others cannot "
      "write to",
      name_));
}

// A file that may be written, in a folder that may not, has to be written in place.
void OutputFile::start_draft(FolderEntry target) {
  if (draft_.emplace(std::move(target)).fd() >= 0) return;
  if (!file_ || errno == ENOSPC || errno == EDQUOT) fail(errno);
  draft_.reset();
}

void OutputFile::write(std::string_view bytes) {
  if (closed_ || bytes.empty()) return;
  is_empty_ = false;
  buffer_ += bytes;
  if (buffer_.size() >= kBufferSize) drain();
}

void OutputFile::drain() {
  if (buffer_.empty()) return;
  if (!draft_) empty_in_place();
  send(draft_ ? draft_->fd() : file_.get(), buffer_);
  buffer_.clear();
}

void OutputFile::publish() {
  if (std::exchange(published_, true)) return;
  if (draft_ && draft_->publish()) {
    file_ = Fd();
    return;
  }
  if (!file_) fail(errno);
  // A file that is mounted into a container, or is another's in /tmp, cannot be renamed over.
  empty_in_place();
  for (off_t offset = 0; draft_;) {
    const ssize_t sent = sendfile(file_.get(), draft_->fd(), &offset, 1 << 30);
    if (sent < 0) fail(errno);
    if (sent == 0) draft_.reset();
  }
}

void OutputFile::empty_in_place() {
  if (std::exchange(has_old_content_, false) && ftruncate(file_.get(), 0) != 0) fail(errno);
}

void OutputFile::send(int fd, std::string_view bytes) {
  int error = 0;
  while (!bytes.empty() && !closed_ && error == 0) {
    writing_since_ = Clock::now();
    if (!await_room(fd)) break;
    const std::string_view piece = is_pipe_ ? next_piece(bytes) : bytes.substr(0, kBufferSize);
    const ssize_t written = ::write(fd, piece.data(), piece.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EPIPE || errno == ECONNRESET || (errno == EIO && is_terminal_)) {
      closed_ = true;  // EIO is how a terminal says that it has hung up
    } else if (errno != EINTR && errno != EAGAIN) {
      error = errno;
    }
  }
  writing_since_ = Time();
  if (error != 0) fail(error);
}

// Waiting here, and not in write, serves a non-blocking descriptor too, and can be called off.
bool OutputFile::await_room(int fd) {
  pollfd wanted{fd, POLLOUT, 0};
  while (!closed_ && poll(&wanted, 1, kPollMilliseconds) <= 0) closed_ = impatient_;
  return !closed_;
}

Duration OutputFile::blocked_for() const {
  const Time since = writing_since_;
  return since == Time() ? Duration() : Clock::now() - since;
}

void OutputFile::fail(int error) const {
  throw Error(
      fmt::format("cannot write {}: {}; {}", name_, errno_text(error), remedy_for_errno(error)));
}

}  // namespace stacksnap
