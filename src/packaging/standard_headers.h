// The headers that most sources include, which the build precompiles.
#ifndef STACKSNAP_STANDARD_HEADERS
#define STACKSNAP_STANDARD_HEADERS

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/counts.h"
#include "core/error.h"
#include "core/frame.h"
#include "core/memory.h"
#include "core/sighting.h"
#include "core/tasks.h"
#include "core/text.h"

#endif
