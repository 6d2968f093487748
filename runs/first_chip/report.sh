# shellcheck shell=bash
# Writes first_chip.sh's report. It is meant to be made public, so it has no host's name, and of the environment only
# the compiler's flags.
# shellcheck disable=SC2154 # first_chip.sh sets the folders, the parts and their results

fact() { [ -z "$2" ] || echo "- $1: ${2//$'\n'/; }"; }

# A broken driver can hang the tools that ask it, and then outlive even SIGKILL: so nothing waits on their pipe.
briefly() {
    timeout -s KILL 5 "$@" </dev/null >"$scratch/answer" &
    wait $! 2>/dev/null && cat "$scratch/answer"
}

describe_machine() {
    local commit='' cards
    [ ! -e "$runs/../.git" ] || commit=$(briefly git -C "$runs" describe --always --dirty)
    fact date "$(date -u '+%Y-%m-%d %H:%M UTC')"
    fact version "$(briefly "$NANOCHAT_PROGRAM" --version)${commit:+, in a checkout of $commit}"
    fact system "$(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release), $(uname -srm), $(getconf GNU_LIBC_VERSION)"
    fact processor "$(nproc) cores$(sed -n '/^model name/{s/[^:]*:/,/p;q}' /proc/cpuinfo)"
    fact memory "$(awk '/^MemTotal/ { printf "%.0f GB", $2 * 1024 / 1e9 }' /proc/meminfo)"
    if [ "$DEVICE" = cuda ]; then
        briefly nvidia-smi --query-gpu=name,driver_version,compute_cap,memory.total --format=csv,noheader \
            >"$scratch/cards"
        cards=$(sort -u "$scratch/cards")
        fact "cards (name, driver, capability, memory)" "${cards:-nvidia-smi gave none}"
    fi
    [ "$DEVICE" != tpu ] || fact "driver's files" "$(compgen -G '/dev/accel*' || compgen -G '/dev/vfio/*' || echo none)"
    fact XLA_FLAGS "${XLA_FLAGS:-}"
    fact LIBTPU_INIT_ARGS "${LIBTPU_INIT_ARGS:-}"
} 2>/dev/null

count_passed() {
    local part count=0
    for part in "${parts[@]}"; do [ "${verdicts[$part]:-}" != passed ] || count=$((count + 1)); done
    echo "$count"
}

print_row() {
    local figures=
    [ ! -e "$logs/$1/figures" ] || figures=$(<"$logs/$1/figures")
    figures=${figures//$'\n'/; }
    echo "| $1 | ${verdicts[$1]:-not reached} | ${seconds[$1]:-} | ${figures//|/\\|} |"
}

print_error() {
    local programs
    printf '\n## %s: %s\n\nThe end of %s:\n\n' "$1" "${verdicts[$1]}" "${logs##*/}/$1/log"
    tail -n 20 "$logs/$1/log" | cut -c 1-1600 | awk '{ print "    " $0 }'
    programs=$(ls "$logs/$1/programs" 2>/dev/null)
    [ -z "$programs" ] || printf '\nIts programs are in %s: %s.\n' "${logs##*/}/$1/programs" "${programs//$'\n'/, }"
}

print_report() {
    local part
    printf '# First run on %s: %s of %s parts passed\n\n' "$DEVICE" "$(count_passed)" "${#parts[@]}"
    cat "$logs/machine"
    fact time "$SECONDS s, of $TIME_LIMIT allowed"
    [ "$MINIATURE" = 0 ] || fact sizes "in miniature, so the speeds mean little"
    printf '\n| part | verdict | seconds | sizes and figures |\n| --- | --- | --- | --- |\n'
    for part in "${parts[@]}"; do print_row "$part"; done
    for part in "${parts[@]}"; do [ "${verdicts[$part]:-passed}" = passed ] || print_error "$part"; done
}

# The home folder's name is usually the user's.
write_report() {
    local text home=${HOME:-}
    text=$(print_report)
    [ "${#home}" -le 1 ] || text=${text//"$home/"/\~/}
    printf '%s\n' "$text" >"$folder/report.md"
}
