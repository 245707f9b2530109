#!/bin/bash
# Each compiler in the guest. An emulated one would be slow, so it asks run.py on the host.
set -eu

job=/shared/$(id -u)-$$-$RANDOM
output=a.out
{
  printf '%s\0' "${0##*/}"
  while (($#)); do
    if [[ $1 == -o ]]; then
      output=$2
      shift
    else
      printf '%s\0' "$1"
    fi
    shift
  done
} >"$job.new"
mv "$job.new" "$job.request"
until [[ -e $job.done ]]; do sleep 0.1; done
cat "$job.log" >&2
[[ -e $job.output ]] && install "$job.output" "$output"
