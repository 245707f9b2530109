// The kernel's lists of sockets, and the address that a target gave to connect.
#include "waits/socket_table.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stacksnap;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  for (const auto& [inode, socket] : parse_inet_table("tcp", text, {})) {
    if (!socket.on.starts_with("tcp")) std::abort();
  }
  make_unix_table(parse_unix_sockets(text));
  socket_address_text({data, size});
  return 0;
}
