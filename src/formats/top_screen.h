// Top on a terminal: a table that is drawn in place, so that the last one stays in view, and the
// keys that choose it.
#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "formats/top_table.h"
#include "os/fd.h"
#include "os/terminal.h"

namespace stacksnap {

struct TopView {
  char key = 0;
  std::string name;
  Table table;
};

class TopScreen {
 public:
  // With `reads_keys` it has a thread of its own from the first show(), so that a key need not wait
  // for a flush.
  TopScreen(Sink& sink, char first_view, bool reads_keys);
  ~TopScreen() { stop_reading_keys(); }

  bool reads_keys() const { return keyboard_.has_value(); }
  char chosen();
  void show(std::vector<TopView> views);
  // Gives the terminal its mode back.
  void stop_reading_keys();

 private:
  struct Window {
    size_t rows = 0;
    size_t columns = 0;

    bool operator==(const Window&) const = default;
  };

  Window window() const;
  std::string redraw(bool with_keys);
  void read_keys();
  void put(std::string_view text) const;

  Sink& sink_;
  int terminal_;
  std::optional<Keyboard> keyboard_;
  Fd news_;
  Fd stop_;
  std::thread reader_;

  std::mutex mutex_;  // for the rest
  std::vector<TopView> views_;
  char chosen_;
  std::optional<Window> drawn_in_;
  size_t drawn_lines_ = 0;
};

}  // namespace stacksnap
