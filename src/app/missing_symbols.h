// How many samples say less than they could, for want of a module's symbols.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "app/summary.h"
#include "profile/stacks.h"

namespace stacksnap {

class MissingSymbols {
 public:
  void add(const Stacks& stacks, StackId stack, bool running, uint64_t times);
  // Call it before the stacks are numbered anew.
  void forget_stacks() { by_stack_.clear(); }

  // If a real share is lost to the modules that lack symbols. It is a warning if most
  // frames of those samples have no name, and otherwise a remark.
  void add_to(Summary& summary) const;

 private:
  struct Samples {
    uint64_t all = 0;
    uint64_t running = 0;
  };

  // The modules' names, and their share in percent.
  std::optional<std::pair<std::string, uint64_t>> losses(const std::vector<std::string>& lacking,
                                                         uint64_t Samples::*among,
                                                         bool mostly) const;

  // And by whether most frames have no name. Under "" if they lack nothing that matters.
  std::map<std::pair<std::string, bool>, Samples> by_module_;
  std::unordered_map<StackId, Samples*> by_stack_;
};

}  // namespace stacksnap
