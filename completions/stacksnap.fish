# Completion of stacksnap for fish.

function __stacksnap_pids
    for entry in (string match -r '^/proc/[0-9]+$' /proc/*)
        set -l name
        test -r $entry/comm; and read name <$entry/comm
        and printf '%s\t%s\n' (string replace /proc/ '' $entry) $name
    end
end

# Offers what a command prints as the last item of a list with commas.
function __stacksnap_list
    set -l before (commandline -ct | string replace -r -- '^(--[^=]*=|-p)' '' | string match -r '.*,')
    printf '%s\n' "$before"($argv)
end

function __stacksnap_after
    contains -- $argv (commandline -opc)
end

function __stacksnap_command
    set -l words (commandline -opc) (commandline -ct)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join ' ' -- (string escape -- $words[1..-2]) $words[-1])
end

complete -c stacksnap -f
complete -c stacksnap -n '__stacksnap_after --' -a '(__stacksnap_command)'

set -l option complete -c stacksnap -n 'not __stacksnap_after --'
$option -n '__stacksnap_after --read' -F
$option -n 'not __stacksnap_after --read' -a '(__stacksnap_pids)'
$option -s p -l pid -x -a '(__stacksnap_list __stacksnap_pids)' -d 'Processes to sample'
$option -l name -x -d 'Processes with a matching name or command line'
$option -l cgroup -x -a '(find /sys/fs/cgroup -mindepth 1 -type d -printf "%f\n" 2>/dev/null)' \
    -d 'Processes in this cgroup'
$option -l tree -d 'Also the descendants that exist already'
$option -s t -l thread -x -d 'Only threads with a matching name, or this id'
$option -s n -l rounds -x -d 'End after this many rounds'
$option -s d -l duration -x -d 'End after this time, such as 10, 500ms or 2m'
$option -s F -l frequency -x -d 'Rounds a second'
$option -l last -x -d 'Keep only this much of the end of the run'
$option -l between -x -d 'Only the samples between two times: FROM,TO'
$option -l stop-all -d 'Stop sleepers too, for one instant'
$option -s r -l report -d 'Say why it is slow or stuck'
$option -l stay-attached -d 'See every birth, and the stack of a crash'
$option -l no-follow -d 'Leave out new children'
$option -l no-stop -d 'Never attach'
$option -l perf -d 'As root: no stop and no attach, by perf events'
$option -l by -x -d 'Roots of each stack' \
    -a '(__stacksnap_list string split " " "process command pid thread pool tid state none")'
$option -l active -d 'Drop idle samples'
$option -l on-cpu -d 'Only threads that are running or runnable'
$option -l off-cpu -d 'Only threads that wait'
$option -l why -d 'End each sleeping stack with what it waits for'
$option -s k -l kernel -d 'Kernel frames of sleepers; with --perf, of all threads'
$option -l inline -d 'Inlined functions as frames'
$option -l lines -d 'Frames with their file and line'
$option -l frames -x -a 'all app native' -d 'Which frames of a script to show'
$option -l tasks -d 'Also count parked goroutines and asyncio tasks'
$option -l unwinder -x -a 'dwfl libunwind' -d 'The unwinding engine'
$option -l debug-dir -x -a '(__fish_complete_directories)' -d 'Look for debug files here too'
$option -l debuginfod -d 'Fetch debug files from debuginfod servers'
$option -l focus -x -d 'Keep only the samples with a matching frame'
$option -l ignore -x -d 'Drop the samples with a matching frame'
$option -l skip-after -x -d 'Cut the callers of a match'
$option -l collapse-recursion -d 'Fold recursion into one turn of the cycle'
$option -l read -d 'Merge saved profiles instead of sampling'
$option -l base -r -F -d 'Compare with this saved profile'
$option -l format -x -a 'folded dump report top jsonl svg pprof speedscope' -d 'The format to write'
$option -s o -l output -r -F -d 'Write to this file'
$option -l flush -x -a '0 1s end' -d 'Write counts this often'
$option -l stats -r -F -d 'Write the summary as JSON'
$option -s q -l quiet -d 'No progress or summary on stderr'
$option -s h -l help -d 'Show the help'
$option -s V -l version -d 'Show the version'
