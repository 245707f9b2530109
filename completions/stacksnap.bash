# Completion of stacksnap for bash. It needs bash-completion only for a command after --.
# shellcheck shell=bash

_stacksnap_words() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$current")
}

# The last item of a list with commas.
_stacksnap_list() {
  local last=${current##*,}
  mapfile -t COMPREPLY < <(compgen -P "${current%"$last"}" -W "$1" -- "$last")
}

_stacksnap_pids() {
  local pids
  mapfile -t pids < <(compgen -G '/proc/[0-9]*')
  _stacksnap_list "${pids[*]#/proc/}"
}

# Their last parts, or their directories once a slash is typed.
_stacksnap_cgroups() {
  if [[ $current == /* ]]; then
    _stacksnap_paths -d
  else
    mapfile -t COMPREPLY < <(find /sys/fs/cgroup -mindepth 1 -type d -name "$current*" \
      -printf '%f\n' 2>/dev/null)
  fi
}

_stacksnap_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

_stacksnap() {
  local current=$2 option=$3 reading='' i
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == --read ]] && reading=yes
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((COMP_CWORD == i + 1)); then
      _stacksnap_paths -c
    else
      _stacksnap_paths -f
    fi
    return
  done

  # Bash makes three words of --format=top.
  [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $current == = ]] && current=

  case $option in
    -p | --pid) _stacksnap_pids ;;
    --by) _stacksnap_list 'process command pid thread pool tid state none' ;;
    --format) _stacksnap_words 'folded dump report top jsonl svg pprof speedscope' ;;
    --frames) _stacksnap_words 'all app native' ;;
    --unwinder) _stacksnap_words 'dwfl libunwind' ;;
    --flush) _stacksnap_words '0 1s end' ;;
    --cgroup) _stacksnap_cgroups ;;
    --debug-dir) _stacksnap_paths -d ;;
    -o | --output | --stats | --base) _stacksnap_paths -f ;;
    -t | --thread | -n | --rounds | -d | --duration | -F | --frequency) ;;
    --focus | --ignore | --skip-after | --name | --last | --between) ;;
    *)
      if [[ $current == -* ]]; then
        _stacksnap_words '--pid --tree --thread --rounds --duration --frequency --stop-all --stay-attached --report
          --perf --no-follow --no-stop --by --on-cpu --off-cpu --why --kernel --inline --lines --unwinder
          --frames --tasks --name --cgroup --last --between --active --base
          --debug-dir --debuginfod --focus --ignore --skip-after --collapse-recursion --read
          --format --output --flush --stats --quiet --help --version'
      elif [[ $reading ]]; then
        _stacksnap_paths -f
      else
        _stacksnap_pids
      fi
      ;;
  esac
}

complete -F _stacksnap stacksnap
