#!/bin/sh
# Runs the tests inside the guest: suite.sh root|user|yama [ARGUMENT OF tests/run.py...]
set -eu

user=$1
shift
echo "== as $user"
[ -d /shared ] || { echo "suite.sh is for the guest of run.py alone" >&2 && exit 1; }
scope=0
[ "$user" != yama ] || scope=1
echo $scope >/proc/sys/kernel/yama/ptrace_scope

export STACKSNAP_TARGETS="/var/tmp/targets-$user" STACKSNAP_PATIENCE=120
chmod 1777 /var/tmp
set -- python3 tests/run.py "$@"
[ "$user" = root ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
exec "$@"
