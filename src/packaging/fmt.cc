// The compiled part of fmt, for the static build: Debian has no libfmt.a. FMT_API marks just what
// the library exports, and `used` makes the compiler emit it.
#define FMT_HEADER_ONLY
#define FMT_API __attribute__((used))
#include <fmt/format.h>
