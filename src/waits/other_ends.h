// Finds the processes that hold the other end of a pipe, a FIFO or a local connection.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "waits/calls.h"
#include "waits/socket_table.h"

namespace stacksnap {

struct OtherEnd {
  std::set<Pid> holders;    // the waiter's own process may be among them
  bool is_written = false;  // the waiter has a pipe's end for writing
  bool all_known = false;
  bool unsettled = false;  // it is too soon for another search
};

class OtherEnds {
 public:
  // None unless descriptor `number`, which `description` is of, has such an end.
  std::optional<OtherEnd> find(const SleepingCall& call, int number,
                               const Description& description);

  // The oldest process that has this socket; 0 if none is known.
  Pid holder_of_socket(uint64_t inode);

  // The next question gets a new search, however soon it comes.
  void forget() { *this = {}; }

 private:
  struct Opened {
    Pid pid = 0;
    int number = 0;
  };

  void search();
  bool is_current(const std::string& own, const std::string& other) const;
  bool may_hide_holders(Pid waiter) const;

  // Every descriptor on the machine, by the last part of its link: "pipe:[4711]".
  std::unordered_map<std::string, std::vector<Opened>> opened_;
  std::vector<Pid> closed_to_us_;
  bool searched_all_ = false;
  Time searched_at_;
  Duration took_{};
};

}  // namespace stacksnap
