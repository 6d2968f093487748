#!/usr/bin/env bash
# Checks and times a chip in under 8 minutes, and writes DIR/report.md, to paste into a bug report. It needs the
# device's plugin, and installs and downloads nothing. On a pod it does not work: it is for the chips of one host.
#
# Usage: DEVICE=tpu|cuda|xla-cpu|cpu first_chip.sh DIR
#
#   NUM_DEVICES=N          chips to use; by default all, and one for xla-cpu
#   DATA=path              a file or folder of text to pretrain on; by default our own documentation
#   UPSTREAM=path          a checkout of karpathy/nanochat, to time beside us
#   PYTHON=program         one that has upstream's requirements; by default python3
#   REPLIES=N              replies to decode at once; by default 1
#   MINIATURE=1            every part at a toy's size
#   TIME_LIMIT=seconds     for the whole call; by default 465. The parts' limits grow with it
#   LIMITS="part=seconds"  other limits for single parts, separated by spaces
#   NANOCHAT_PROGRAM=path  by default the one that came with this script
#
# The exit status is 0 if every part passed, 1 if one did not, and 2 for a wrong call.
set -u
export LC_ALL=C

runs=$(dirname "$(readlink -f "$0")")
# shellcheck source=runs/first_chip/settings.sh
. "$runs/first_chip/settings.sh"
# shellcheck source=runs/first_chip/clock.sh
. "$runs/first_chip/clock.sh"
# shellcheck source=runs/first_chip/report.sh
. "$runs/first_chip/report.sh"

# Each call gets a folder of its own for the logs, and an earlier report keeps its text under another name.
open_folders() {
    local number=1
    mkdir -p -- "$1" || exit 1
    folder=$(CDPATH='' cd -- "$1" && pwd) || exit 1
    while [ -e "$folder/run-$number" ] || [ -e "$folder/report-before-run-$number.md" ]; do number=$((number + 1)); done
    logs=$folder/run-$number
    mkdir "$logs" || exit 1
    if [ -e "$folder/report.md" ]; then
        mv "$folder/report.md" "$folder/report-before-run-$number.md" || exit 1
        echo "The earlier report.md is now report-before-run-$number.md" >&2
    fi
    scratch=$(mktemp -d) || exit 1
}

# `timeout` gives the part a process group. A chip is free again only once everything in that has gone.
end_part() {
    local tries
    [ -n "$group" ] || return 0
    for ((tries = 0; tries < 10; tries++)); do
        kill -KILL -- "-$group" 2>/dev/null || break
        sleep 0.2
    done
    group=
}

# SIGKILL, because our commands take SIGTERM as a request to finish their step, which a hung chip never does.
run_part() {
    local part=$1 limit started=$SECONDS status
    limit=$(limit_of "$part")
    mkdir "$logs/$part"
    echo "$part: running, for at most $limit s" >&2
    timeout -s KILL "$limit" "$BASH" "$runs/first_chip/parts.sh" "$part" "$logs" "$scratch" \
        </dev/null >"$logs/$part/log" 2>&1 &
    group=$!
    wait "$group" 2>/dev/null
    status=$?
    seconds[$part]=$((SECONDS - started))
    end_part
    case $status in
    0) verdicts[$part]=passed ;;
    "$NOT_RUN") verdicts[$part]="NOT RUN" ;;
    137) verdicts[$part]="TIMED OUT" ;;
    *) verdicts[$part]=FAILED ;;
    esac
    [ "$status" != 0 ] || rm -rf "$logs/$part/programs"
    echo "$part: ${verdicts[$part]}, after ${seconds[$part]} s" >&2
}

stop_early() {
    [ -z "$group" ] || verdicts[$part]=INTERRUPTED
    end_part
    write_report
    echo "Interrupted. What has run is in $folder/report.md" >&2
    exit 1
}

read_settings "$@"
plan_parts
open_folders "$1"
declare -A verdicts seconds
group=
trap 'rm -rf "$scratch"' EXIT
trap stop_early INT TERM HUP

describe_machine >"$logs/machine"
for part in "${parts[@]}"; do
    write_report # so that there is one even if this script is killed
    run_part "$part"
done
write_report || exit 1
cat "$folder/report.md"
echo "Wrote $folder/report.md" >&2
[ "$(count_passed)" = "${#parts[@]}" ]
