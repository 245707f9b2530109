// Which of a set of waiting threads wait for each other.
#pragma once

#include <map>
#include <vector>

#include "core/ids.h"

namespace stacksnap {

// From each waiting thread to those that could end its wait, any one of them being enough.
using WaitGraph = std::map<Tid, std::vector<Tid>>;

// The groups of threads that wait for each other and for nobody else. Threads that only queue
// behind such a group are not in it.
std::vector<std::vector<Tid>> find_deadlocks(const WaitGraph& graph);

}  // namespace stacksnap
