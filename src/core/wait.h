// What a sleeping thread waits for, and who holds it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/text.h"

namespace stacksnap {

// What is waited for, where it is of a kind that somebody holds.
enum class Held : uint8_t {
  Nothing,
  MaybeMutex,  // it reads as a mutex between two owners, but so do other locks
  Mutex,
  Rwlock,
  Interpreter,  // the one lock that lets a thread run scripts
  Thread,       // that is being joined
  FileLock,     // its holder is a whole process
  Child,        // so is this
  Peer,         // and this: the other end of a pipe or of a local connection
};

enum class HolderIs : uint8_t {
  Present,
  Exited,
  LeftAtFork,  // the lock was copied, already held, from the process that the holder is in
  Readers,     // of an rwlock, which keeps no list of them
};

// One spell of holding a runtime's own lock, such as its interpreter's.
struct LockTurn {
  std::vector<Tid> holder_ids;  // one of them is the holder's, in its own PID namespace
  uint64_t number = 0;
  bool may_be_waiter = false;  // itself, and not because it has just been handed the lock
  bool is_unread = false;      // it takes too long for the tracer

  bool operator==(const LockTurn&) const = default;
};

enum class CallKind : uint8_t {
  Other,
  Futex,
  Poll,
  Read,
  Write,
  Connect,
  Arrival,  // of a client, a signal or a message
  Sleep,
  Birth,  // a parent waits for its child's exec
  Frozen,
  Fault,     // of a page
  Task,      // no call: a task is parked
  Runnable,  // or it is not
};
CallKind kind_of_call(std::string_view name);

// What a descriptor leads to. Of several, the latest in this list counts.
enum class Endpoint : uint8_t {
  Unknown,
  Pipe,  // or a device, a pair of sockets, an eventfd: no storage and no address
  File,
  Outgoing,  // this side has connected, or sends datagrams
  Accepted,
  Listener,
};

struct Wait {
  std::string call;    // "futex", "read", "page fault"
  std::string on;      // "mutex", "pipe", "tcp 10.0.0.7:5432": equal waits have equal text
  std::string detail;  // for people, in place of `on`: with passing ports and descriptor numbers
  std::string kernel_function;  // of an uninterruptible sleep

  CallKind kind = CallKind::Other;
  Endpoint endpoint = Endpoint::Unknown;
  uint64_t identity = 0;  // of what is awaited: an address in its process, or an inode
  Held held = Held::Nothing;
  bool is_pthread_lock = false;  // so a global one has a name, and the stack can disprove it
  Tid holder = 0;                // as we see it, not as its container does
  Pid holder_process = 0;
  std::string holder_name;
  HolderIs holder_is = HolderIs::Present;
  std::vector<Pid> holders;  // if it is held by processes: any of these could end it
  bool writes = false;       // to its peer
  bool holder_is_guessed = false;
  bool is_tcp = false;
  bool watches_more = false;  // than one descriptor
  Duration since{};           // when its thread fell asleep: a Unix time, or 0

  bool timed = false;      // it can end whatever its holder does
  bool unsettled = false;  // a later look may tell more
  bool deadlock = false;

  bool is_for_lock() const {
    return (held >= Held::Mutex && held <= Held::Interpreter) || held == Held::FileLock;
  }
  bool held_by_process() const {
    return held == Held::FileLock || held == Held::Child || held == Held::Peer;
  }
  void clean() {
    for (std::string* text : {&on, &detail, &kernel_function, &holder_name})
      *text = clean_text(*text);
  }
  bool operator==(const Wait&) const = default;
};

}  // namespace stacksnap
