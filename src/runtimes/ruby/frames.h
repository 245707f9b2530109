// From an execution context of Ruby's to its frames, each with its place on the native stack.
#pragma once

#include "core/runtime.h"
#include "runtimes/proof.h"
#include "runtimes/ruby/objects.h"

namespace stacksnap::ruby {

class Frames {
 public:
  Frames(const Objects& objects, Address symbols, RuntimeOptions options)
      : objects_(objects), symbols_(symbols), options_(options) {}

  // The receiver of the innermost frame, and whether it was given no arguments.
  struct Receiver {
    Address self = 0;
    bool is_bare = false;
  };
  // The thread must stand still, and `copy` be of its stack.
  Script read(Address context, const Snapshot& copy, Receiver& innermost);

 private:
  struct Method {
    std::shared_ptr<const ScriptFunction> named;
    Range code;
  };
  struct Record {
    Address pc = 0;
    Address iseq = 0;   // none for a method that is written in C
    Address entry = 0;  // of the method, if the frame has one
    bool ends_evaluator = false;

    Address key() const { return iseq * 0x9e3779b97f4a7c15 + entry; }
  };

  std::string owner_of(const Objects& objects, const Memory& seen, Address entry) const;
  std::optional<Method> read_method(const Objects& objects, const Memory& seen,
                                    const Record& record) const;
  std::vector<Address> evaluators(const Snapshot& copy, Address tag, size_t count);

  Objects objects_;
  Address symbols_;
  RuntimeOptions options_;
  ProvenCache<Method> known_;
  Address resumes_at_ = 0;  // in the evaluator, after an exception
};

}  // namespace stacksnap::ruby
