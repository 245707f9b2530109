#!/bin/sh
# Makes a Debian package in BUILD of what `make install` has put under BUILD/deb/debian/stacksnap.
#
# Usage: deb.sh BUILD
set -eu

version=$(sed -n 's/^#define STACKSNAP_VERSION "\(.*\)"/\1/p' src/app/version.h)
maintainer="${DEBFULLNAME:-The stacksnap authors} <${DEBEMAIL:-stacksnap@example.org}>"
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
umask 022

root=debian/stacksnap
docs=$root/usr/share/doc/stacksnap
install -D -m 644 LICENSE "$1/deb/$docs/copyright"
install -m 644 README.md "$1/deb/$docs"
cd "$1/deb"
cat >>"$docs/copyright" <<END

The program includes the demangler of libiberty, Copyright (C) Free Software Foundation, Inc.,
under the GNU Lesser General Public License: see /usr/share/common-licenses/LGPL-2.1.
END
cat >"$docs/changelog" <<END
stacksnap ($version) unstable; urgency=medium

  * Built from the sources of version $version.

 -- $maintainer  $(date -R -u -d "@$SOURCE_DATE_EPOCH")
END
gzip -9n "$docs/changelog" "$docs/README.md" "$root"/usr/share/man/man*/*
strip --remove-section=.comment --remove-section=.note "$root/usr/bin/stacksnap"

mkdir "$root/DEBIAN"
# dpkg-shlibdeps wants the file, but reads nothing in it.
: >debian/control
depends=$(dpkg-shlibdeps -O "$root/usr/bin/stacksnap")
cat >"$root/DEBIAN/control" <<END
Package: stacksnap
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Suggests: debuginfod
Section: devel
Priority: optional
Description: sampling profiler and triage tool for live processes
 stacksnap samples the stacks of every thread of a running process, asleep or
 not, and writes flame graphs, folded stacks, pprof or speedscope profiles. It
 also shows what each thread waits for, and who holds it. The target needs no
 frame pointers and no restart.
END
(cd "$root" && find usr -type f | sort | xargs md5sum >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" ..
