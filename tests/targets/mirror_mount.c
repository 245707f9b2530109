// mirror_mount FOLDER MOUNTPOINT: serves FOLDER read-only over FUSE. Stopped, it is a file server
// that does not answer.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>

#include "target.h"

static int folder;

static int get_status(const char* path, struct stat* status, struct fuse_file_info* unused) {
  (void)unused;
  return fstatat(folder, path + 1, status, AT_EMPTY_PATH) == 0 ? 0 : -errno;
}

static int read_bytes(const char* path, char* into, size_t size, off_t offset,
                      struct fuse_file_info* unused) {
  (void)unused;
  const int file = openat(folder, path + 1, O_RDONLY);
  const int got = (int)pread(file, into, size, offset);
  close(file);
  return got < 0 ? -EIO : got;
}

static int open_file(const char* path, struct fuse_file_info* file) {
  (void)path;
  file->keep_cache = 1;
  file->direct_io = (file->flags & O_SYNC) == O_SYNC;
  return 0;
}

static void* begin(struct fuse_conn_info* connection, struct fuse_config* config) {
  (void)connection;
  config->entry_timeout = config->attr_timeout = 0;
  ready();
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  folder = open(argv[1], O_PATH);
  char* options[] = {argv[0], "-f", "-s", "-oallow_other", argv[2]};
  const struct fuse_operations operations = {
      .getattr = get_status, .open = open_file, .read = read_bytes, .init = begin};
  return fuse_main(5, options, &operations, NULL);
}
