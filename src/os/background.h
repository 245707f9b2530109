// Work that is slow, or may hang, on a thread of its own: whoever asked for it can stop waiting.
#pragma once

#include <functional>
#include <future>
#include <memory>

#include "core/ids.h"

namespace stacksnap {

// The work must own all that it uses, since it may outlast the run.
void start_detached(std::function<void()> work);

template <typename Work>
auto run_in_background(Work work) {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto result = task->get_future().share();
  start_detached([task] { (*task)(); });
  return result;
}

template <typename Result>
bool is_done(const std::shared_future<Result>& job, Duration patience = {}) {
  return job.wait_for(patience) == std::future_status::ready;
}

}  // namespace stacksnap
