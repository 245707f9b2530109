// Compresses what passes through it.
#pragma once

#include <zlib.h>

#include "formats/writer.h"

namespace stacksnap {

class GzipStream {
 public:
  explicit GzipStream(Sink& sink);
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { deflateEnd(&stream_); }

  void write(std::string_view bytes) { compress(bytes, Z_NO_FLUSH); }
  void finish() { compress({}, Z_FINISH); }

 private:
  void compress(std::string_view bytes, int flush);

  Sink& sink_;
  z_stream stream_{};
};

}  // namespace stacksnap
