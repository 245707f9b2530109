#!/bin/sh
# Unpacks Debian packages of any architecture, with all that they depend on, into a folder.
# It uses this machine's apt sources, but installs nothing and needs no root.
#
# Usage: sysroot.sh ARCHITECTURE FOLDER PACKAGE...
set -eu

architecture=$1
root=$(realpath -m "$2")
shift 2

state=$(dirname "$root")/apt-$architecture
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
apt() {
  apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" \
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none "$@"
}
apt update
apt clean
apt install --download-only --no-install-recommends --yes "$@"

rm -rf "$root"
mkdir -p "$root"
for package in "$state"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package"
done | tar -x --ignore-zeros --keep-directory-symlink -C "$root" \
  --exclude=./usr/share/doc --exclude=./usr/share/man --exclude=./usr/share/locale
apt clean

# A linker outside the folder would follow these to this machine's own libraries.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done
touch "$root/.complete"
