// Whether the call before a return address could have led to a given frame. This is what tells a
// live return address from the dead ones that lie about in a stack.
#pragma once

#include "unwind/sites.h"

namespace stacksnap {

enum class CallLink {
  Direct,    // it calls that function, perhaps by way of a PLT or of tail calls
  Possible,  // it goes through a pointer
  None,
};

class Calls {
 public:
  explicit Calls(Modules& modules) : modules_(modules) {}

  CallLink between(const AddressSpace& space, const Place& caller, const Place& callee);

  // Where the function that `outer` calls would be returned to from each of its calls of `inner`.
  std::vector<Address> calls_between(const AddressSpace& space, const Place& outer,
                                     const Place& inner);

  // Whether anything but a direct call may enter the function that `place` is in.
  bool has_other_ways_in(const Place& place);

  void trim() { modules_seen_.trim(30); }

 private:
  // In file addresses.
  struct Reach {
    std::vector<Range> code;
    std::vector<arch::Target> exits;
    std::vector<std::pair<arch::Target, Address>> calls;
  };
  struct Known {
    std::unordered_map<Address, Reach> reaches;
    std::unordered_map<Address, bool> other_ways_in;
  };

  // The function that a call enters, and those that tail calls lead on to, until `sought` is found.
  struct Entered {
    std::vector<std::pair<const Reach*, uint64_t>> functions;  // each with its module's bias
    bool found = false;
    bool open_ended = false;  // there may be more
  };
  Entered entered_by(const AddressSpace& space, const arch::Target& target, uint64_t bias,
                     std::optional<Address> sought);
  const Reach& reach_of(const AddressSpace& space, const Location& start);

  Modules& modules_;
  Recent<Known> modules_seen_;
};

}  // namespace stacksnap
