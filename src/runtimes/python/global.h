// A variable of one of the main interpreter's modules, which may not have been imported yet.
#pragma once

#include "runtimes/python/objects.h"

namespace stacksnap::python {

class Global {
 public:
  // One search looks at no more than `most` modules, and the next goes on from there.
  Global(std::string_view module, std::string_view name, size_t most)
      : module_(module), name_(name), most_(most) {}

  // Its value, or 0. It is sought again now and then, since the interpreter may be started anew.
  Address find(Objects& objects, Address runtime);

 private:
  std::string_view module_;
  std::string_view name_;
  size_t most_;
  size_t index_ = 0;
  Address value_ = 0;
  Time due_;
};

}  // namespace stacksnap::python
