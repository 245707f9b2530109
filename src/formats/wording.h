// Numbers and names as the formats that are made for people show them.
#pragma once

#include <string>
#include <string_view>

#include "formats/writer.h"
#include "profile/tally.h"

namespace stacksnap {

// "12345", or "2.5" for a count of 25 in a unit of 10 (RunInfo::unit).
std::string count_text(uint64_t count, uint64_t unit);

// "1 thread", "2000 threads".
std::string counted(uint64_t count, std::string_view noun);

// "5,000 goroutines".
std::string tasks_text(uint64_t count, std::string_view noun);

// "1 sample", "12,345 samples".
std::string samples_text(uint64_t count, uint64_t unit = 1);

// "12,345 samples at 100 Hz over 10.0 s (678 filtered out)". Folded text has no rate or time.
std::string run_text(const RunInfo& run, uint64_t samples);

// "250 ms", "12.3 s", "45.0 min", "3.2 h".
std::string time_text(double seconds);

// `text`, cut short with ".." if it would take more columns of a fixed-width font than it may.
std::string fit_text(std::string_view text, size_t columns);

}  // namespace stacksnap
