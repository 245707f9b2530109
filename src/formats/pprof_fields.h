// The field numbers of pprof's profile.proto.
#pragma once

#include <cstdint>

namespace stacksnap {

namespace profile_field {
enum : uint8_t {
  SampleType = 1,
  Sample = 2,
  Mapping = 3,
  Location = 4,
  Function = 5,
  String = 6,
  Time = 9,
  Duration = 10,
  PeriodType = 11,
  Period = 12,
  Comment = 13,
  DefaultType = 14,
};
}
namespace type_field {
enum : uint8_t { Type = 1, Unit };
}
namespace sample_field {
enum : uint8_t { Locations = 1, Values, Label };
}
namespace label_field {
enum : uint8_t { Key = 1, Text };
}
namespace mapping_field {
enum : uint8_t { Id = 1, Start, Limit, Offset, File, BuildId, HasFunctions, HasFiles, HasLines };
}
namespace location_field {
enum : uint8_t { Id = 1, Mapping, Address, Line };
}
namespace line_field {
enum : uint8_t { Function = 1, Number };
}
namespace function_field {
enum : uint8_t { Id = 1, Name, SystemName, File };
}

}  // namespace stacksnap
