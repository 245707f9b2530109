#include "formats/gzip.h"

#include <new>

namespace stacksnap {

GzipStream::GzipStream(Sink& sink) : sink_(sink) {
  constexpr int kWithGzipHeader = 16;
  constexpr int kMemoryLevel = 8;
  if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                   kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

void GzipStream::compress(std::string_view bytes, int flush) {
  stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream_.avail_in = bytes.size();
  char block[16 << 10];
  do {
    stream_.next_out = reinterpret_cast<Bytef*>(block);
    stream_.avail_out = sizeof block;
    deflate(&stream_, flush);
    sink_.write({block, sizeof block - stream_.avail_out});
  } while (stream_.avail_out == 0);
}

}  // namespace stacksnap
