// CPython's three kinds of line table.
#pragma once

#include <string_view>

namespace stacksnap::python {

// Each gives the line of the instruction at `offset` bytes, or 0 if it has none.
int line_until_3_9(std::string_view table, int first_line, int offset);
int line_in_3_10(std::string_view table, int first_line, int offset);
int line_from_3_11(std::string_view table, int first_line, int offset);

}  // namespace stacksnap::python
