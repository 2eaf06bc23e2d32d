#!/bin/sh
# The main process of a transient service: runs one command under the service's lock and within its time limit.
# It needs nothing from the pod, which may be gone at any moment.
directory=${0%/*}
unit=$1
seconds=$2

exec 9>>"$directory/../../service.lock"
flock 9 || exit
# shellcheck source=/dev/null # Sets the command's environment and words.
. "$directory/command"

# The command must not hand the lock to a daemon that it starts.
timeout --kill-after=10 "$seconds" sh -c 'exec "$@" 9>&-' sh "$@" >"$directory/output" 2>&1 &
child=$!
trap 'kill "$child"; wait "$child"; finish 143' TERM

finish() {
  echo "$1" >"$directory/exit"
  # After a time-out or a signal the command's children are stopped too, with this script and its lock.
  if [ "$1" -eq 124 ] || [ "$1" -gt 128 ]; then
    systemctl kill --signal=KILL "$unit" 9>&-
  fi
  exit 0
}

wait "$child"
finish $?
