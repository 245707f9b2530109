#include "runtimes/python/global.h"

#include "runtimes/python/thread_states.h"

namespace stacksnap::python {

Address Global::find(Objects& objects, Address runtime) {
  constexpr size_t kMostModules = 1 << 16;
  const Time started = Clock::now();
  if (started < due_) return value_;
  const std::vector<Address> all = list_interpreters(objects, runtime);
  const Address dict = all.empty() ? 0 : objects.word(all.back() + objects.layout.modules);
  const std::vector<Objects::Item> modules = objects.items(dict, kMostModules);
  value_ = 0;
  size_t left = std::min(most_, modules.size());
  for (; left > 0; --left, ++index_) {
    index_ %= modules.size();
    if (objects.find({&modules[index_], 1}, module_) == 0) continue;
    value_ = objects.attribute(modules[index_].value, name_);
    break;
  }
  // Searches get a hundredth of the time, but one that was cut short soon goes on.
  const bool cut_short = left == 0 && modules.size() > most_;
  due_ = started + (cut_short ? 20 : 100) * (Clock::now() - started);
  return value_;
}

}  // namespace stacksnap::python
