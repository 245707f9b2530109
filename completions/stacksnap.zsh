#compdef stacksnap

# Those of every user, with their names: the stock _pids lists only those of this terminal.
_stacksnap_pids() {
  local -a processes
  local entry name
  for entry in /proc/<->(N); do
    { read -r name <$entry/comm } 2>/dev/null && processes+=("${entry:t}:$name")
  done
  compset -P '*,'
  _describe -t processes process processes
}

_stacksnap_cgroups() {
  compadd "$@" -- /sys/fs/cgroup/**/*(N/:t)
}

local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
  shift $dashes words
  (( CURRENT -= dashes ))
  _normal
  return
fi

local operands='*:process:_stacksnap_pids'
(( ${words[(I)--read]} )) && operands='*:saved profile:_files'

_arguments -s \
  '*'{-p+,--pid=}'[processes to sample]:process:_stacksnap_pids' \
  '*--name=[processes with a matching name or command line]:pattern: ' \
  '*--cgroup=[processes in this cgroup]:cgroup:_stacksnap_cgroups' \
  '--tree[also the descendants that exist already]' \
  '*'{-t+,--thread=}'[only threads with a matching name, or this id]:pattern: ' \
  '(-n --rounds)'{-n+,--rounds=}'[end after this many rounds]:rounds: ' \
  '(-d --duration)'{-d+,--duration=}'[end after this time]:time, such as 10, 500ms or 2m: ' \
  '(-F --frequency)'{-F+,--frequency=}'[rounds a second]:hertz: ' \
  '--last=[keep only the end of the run]:time, such as 30s: ' \
  '--between=[only the samples between two times]:FROM,TO: ' \
  '(--stop-all)--perf[as root: no stop and no attach, by perf events]' \
  '(--no-stop --perf)--stop-all[stop sleepers too, for one instant]' \
  '(--no-follow --no-stop --perf)--stay-attached[see every birth, and the stack of a crash]' \
  '(-r --report)'{-r,--report}'[say why it is slow or stuck]' \
  '--no-follow[leave out new children]' \
  '(--stop-all)--no-stop[never attach]' \
  '--by=[roots of each stack]:root:_sequence compadd - process command pid thread pool tid state none' \
  '--active[drop idle samples]' \
  '(--off-cpu)--on-cpu[only threads that are running or runnable]' \
  '(--on-cpu)--off-cpu[only threads that wait]' \
  '--why[end each sleeping stack with what it waits for]' \
  '(-k --kernel)'{-k,--kernel}'[kernel frames of sleepers; with --perf, of all threads]' \
  '--inline[inlined functions as frames]' \
  '--lines[frames with their file and line]' \
  '--frames=[which frames of a script to show]:frames:(all app native)' \
  '--tasks[also count parked goroutines and asyncio tasks]' \
  '--unwinder=[the unwinding engine]:engine:(dwfl libunwind)' \
  '*--debug-dir=[look for debug files here too]:folder:_files -/' \
  '--debuginfod[fetch debug files from debuginfod servers]' \
  '*--focus=[keep only the samples with a matching frame]:pattern: ' \
  '*--ignore=[drop the samples with a matching frame]:pattern: ' \
  '*--skip-after=[cut the callers of a match]:pattern: ' \
  '--collapse-recursion[fold recursion into one turn of the cycle]' \
  '--read[merge saved profiles instead of sampling]' \
  '--base=[compare with a saved profile]:saved profile:_files' \
  '--format=[the format to write]:format:(folded dump report top jsonl svg pprof speedscope)' \
  '*'{-o+,--output=}'[write to this file]:file:_files' \
  '--flush=[write counts this often]:time:(0 1s end)' \
  '--stats=[write the summary as JSON]:file:_files' \
  '(-q --quiet)'{-q,--quiet}'[no progress or summary on stderr]' \
  '(- *)'{-h,--help}'[show the help]' \
  '(- *)'{-V,--version}'[show the version]' \
  $operands
