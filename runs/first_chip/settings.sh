# shellcheck shell=bash
# Checks first_chip.sh's variables, fills in their defaults, and exports them for the parts.

export NOT_RUN=3 # the exit status of a part that lacks its input

wrong_call() {
    echo "first_chip.sh: $*" >&2
    exit 2
}

check_count() {
    [[ $2 =~ ^[1-9][0-9]{0,5}$ ]] || wrong_call "$1 must be a whole number from 1 to 999999, not \"$2\""
}

# A checkout has this script in runs/, and an installed copy has it in PREFIX/share/nanochat/runs/.
find_our_files() {
    local top=${runs:?}/.. program
    if [ -e "$top/CMakeLists.txt" ]; then
        program=$top/build/nanochat
        PROSE=$top/docs
    else
        program=$top/../../bin/nanochat
        PROSE=$top/../doc/nanochat/docs
    fi
    NANOCHAT_PROGRAM=${NANOCHAT_PROGRAM:-$program}
    command -v "$NANOCHAT_PROGRAM" >/dev/null ||
        wrong_call "there is no program $NANOCHAT_PROGRAM: run make, or set NANOCHAT_PROGRAM"
}

check_upstream() {
    [ "$DEVICE" != tpu ] || wrong_call "upstream does not run on a TPU: leave UPSTREAM out"
    [ -e "$UPSTREAM/nanochat/gpt.py" ] || wrong_call "UPSTREAM names $UPSTREAM, which has no nanochat/gpt.py"
    command -v "$PYTHON" >/dev/null || wrong_call "UPSTREAM needs $PYTHON, which is not here: set PYTHON"
}

read_settings() {
    if [ $# != 1 ] || [[ -z $1 || $1 == -* ]]; then
        sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
        [[ $* == --help || $* == -h ]] && exit 0
        exit 2
    fi
    export DEVICE=${DEVICE:-${NANOCHAT_DEVICE:-}} NUM_DEVICES=${NUM_DEVICES:-} DATA=${DATA:-} UPSTREAM=${UPSTREAM:-}
    export PYTHON=${PYTHON:-python3} REPLIES=${REPLIES:-1} MINIATURE=${MINIATURE:-0} NANOCHAT_PROGRAM PROSE
    [[ $DEVICE =~ ^(tpu|cuda|xla-cpu|cpu)$ ]] || wrong_call "DEVICE must be tpu, cuda, xla-cpu or cpu, not \"$DEVICE\""
    [[ $MINIATURE == [01] ]] || wrong_call "MINIATURE must be 0 or 1, not \"$MINIATURE\""
    check_count NUM_DEVICES "${NUM_DEVICES:-1}"
    check_count REPLIES "$REPLIES"
    [[ $DEVICE != cpu || ${NUM_DEVICES:-1} == 1 ]] || wrong_call "cpu is a single device: NUM_DEVICES needs xla-cpu"
    find_our_files
    [[ -z $DATA || -e $DATA ]] || wrong_call "DATA names $DATA: no such file or folder"
    [[ -n $DATA || -e $PROSE ]] || wrong_call "the default text, $PROSE, is not installed: set DATA"
    [ -z "$UPSTREAM" ] || check_upstream
}
