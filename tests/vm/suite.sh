#!/bin/sh
# Runs the tests inside the guest: suite.sh root|user|yama [ARGUMENT OF tests/run.py...]
set -eu

[ -e /project/script ] || { echo "suite.sh is for the guest of run.py alone" >&2 && exit 1; }
user=$1
shift
echo "== as $user"
scope=0
[ "$user" != yama ] || scope=1
echo $scope >/proc/sys/kernel/yama/ptrace_scope

# Emulation is slow, so by default only what rests on the kernel or the processor is run.
basics='each_thread_is_counted_once busy_epoll no_follow_holds children_to_any_depth'
if [ $# = 0 ]; then
  # shellcheck disable=SC2086
  case $user in
    root)
      set -- $basics unit test_harmless.Harmless test_restarts test_unwind.Places \
        Builds.test_gcc Builds.test_static Builds.test_clang test_waits.Calls three_way \
        every_kind_of_lock sleeping_bash a_vfork_parent exec_from_another \
        each_kind_of_write waitall_is_whole test_transfers.Endings.test_ctrl_c as_plugins_come \
        none_is_touched short_lived_ones kernel_frames_of_a_running noticed_within \
        faulthandlers a_waiter_and_the_holder --exclude leak_check
      # Its recent kernels lose what most repairs need: try those with run.py --kernel.
      # And its stop moves eu-stack back by one instruction.
      [ "$(uname -m)" != aarch64 ] ||
        set -- "$@" --exclude dd_copies --exclude getrandom --exclude cut_a_read \
          --exclude drains_a_terminal --exclude sleepers_are_not --exclude sleeping_bash \
          --exclude test_transfers
      ;;
    user) set -- $basics exit_statuses not_dumpable another_tracer the_holder_of_each_kind ;;
    yama) set -- $basics test_yama ;;
  esac
fi

export STACKSNAP_TARGETS="/var/tmp/targets-$user" STACKSNAP_PATIENCE=120
# On AArch64, lazy binding has no sound unwind table, and under emulation it takes long.
[ "$(uname -m)" != aarch64 ] || export LD_BIND_NOW=1
chmod 1777 /var/tmp
set -- python3 tests/run.py "$@"
[ "$user" = root ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
exec "$@"
