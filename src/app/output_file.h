// Where one output's bytes go: a file, a pipe, a device or a terminal.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "app/draft.h"
#include "formats/writer.h"
#include "os/fd.h"

namespace stacksnap {

// Failures throw Error. A reader that has left is none: what follows is then thrown away.
class OutputFile : public Sink {
 public:
  // "-" is stdout. Like the shell, it waits for a named pipe to get a reader.
  explicit OutputFile(const std::string& path);

  void write(std::string_view bytes) override;
  int terminal() const override { return is_terminal_ ? file_.get() : -1; }

  // Writes what is buffered.
  void drain();
  // From now on a file has its name, and an earlier one is gone. It can still be added to.
  void publish();
  bool is_empty() const { return is_empty_; }

  // Equal for two outputs that would write over each other; empty if any number may share it.
  const std::string& place() const { return place_; }

  // The rest may be called from any thread.

  // The descriptor if it is a pipe or a socket, and otherwise -1.
  int pipe() const { return is_pipe_ ? file_.get() : -1; }
  Duration blocked_for() const;
  // From now on, a pipe that stays full counts as closed.
  void stop_waiting() { impatient_ = true; }

 private:
  void open_path(const std::string& path);
  void prove_dangling(const std::string& path, const FolderEntry& entry) const;
  void start_draft(FolderEntry target);
  void empty_in_place();
  void send(int fd, std::string_view bytes);
  bool await_room(int fd);
  [[noreturn]] void fail(int error) const;

  std::string name_;
  std::string place_;
  Fd file_;  // beside a draft: the earlier file, if there is one
  std::optional<Draft> draft_;
  std::string buffer_;
  bool is_pipe_ = false;
  bool is_terminal_ = false;
  bool is_empty_ = true;
  bool has_old_content_ = false;
  bool published_ = false;
  bool closed_ = false;
  std::atomic<bool> impatient_ = false;
  std::atomic<Time> writing_since_{};
};

}  // namespace stacksnap
