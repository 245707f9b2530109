#!/bin/busybox sh
# The guest's first process: mounts the disk, and runs /project/script on it.
# shellcheck shell=dash
set -e
/bin/busybox --install -s /bin
mkdir -p /proc /dev /disk
mount -t proc proc /proc
mount -t devtmpfs dev /dev
depmod
modprobe -a virtio_pci virtio_blk crc32c_generic ext4 9pnet_virtio 9p
until [ -e /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /disk
cp -a /overlay/. /disk

cd /disk
mkdir -p shared
chmod 1777 tmp
mount -t proc proc proc
mount -t sysfs sys sys
mount -t devtmpfs dev dev
mkdir -p dev/pts dev/shm
mount -t devpts -o ptmxmode=666 pts dev/pts
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mount -t 9p -o trans=virtio,msize=262144 shared shared
ip link set lo up

# The shell stays, to reap orphans.
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LANG=C.UTF-8
exec switch_root /disk /bin/sh -c \
  'uname -srm; cd /project; sh script </dev/null 2>&1 | cat; busybox reboot -f'
