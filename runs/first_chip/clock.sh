# shellcheck shell=bash
# The order of first_chip.sh's parts, and how they share its time.
#
# Most of a part's time on a chip goes to compiling, which nobody can foretell. So a part may take up to its `most`,
# as long as that leaves every later part its `least`. The leasts add up to less than the whole, so the call ends in
# time and every part gets its turn, even if they all hang.

USUAL_TIME_LIMIT=465 # seconds; the rest of 8 minutes is for ending the last part
parts=()
declare -A least most

add_part() {
    parts+=("$1")
    least[$1]=$(($2 * TIME_LIMIT / USUAL_TIME_LIMIT))
    most[$1]=$(($3 * TIME_LIMIT / USUAL_TIME_LIMIT))
}

# The small parts go first: they say whether the chip is right, and leave what they don't use to the large ones.
plan_parts() {
    local entry entries name
    TIME_LIMIT=${TIME_LIMIT:-$USUAL_TIME_LIMIT}
    check_count TIME_LIMIT "$TIME_LIMIT"
    #        name        least most
    add_part device         10   40
    add_part golden         25   80
    add_part attention      25   80
    add_part tokenizer       5   20
    add_part pretraining    40  120
    add_part fine-tuning    20   90
    add_part serving        40  120
    add_part training       80  240
    add_part decoding       50  180
    if [ -n "$UPSTREAM" ]; then
        add_part upstream-decoding 15 60
        add_part upstream-training 60 300
    fi

    read -ra entries <<<"${LIMITS:-}"
    for entry in "${entries[@]}"; do
        name=${entry%%=*}
        [[ " ${parts[*]} " == *" $name "* ]] || wrong_call "LIMITS names \"$name\", and the parts are: ${parts[*]}"
        check_count "the limit of $name" "${entry#*=}"
        most[$name]=${entry#*=}
        least[$name]=$((least[$name] < most[$name] ? least[$name] : most[$name]))
    done
}

limit_of() {
    local left=$((TIME_LIMIT - SECONDS)) i
    for ((i = ${#parts[@]} - 1; i >= 0; i--)); do
        [ "${parts[i]}" != "$1" ] || break
        left=$((left - least[${parts[i]}]))
    done
    left=$((left < most[$1] ? left : most[$1]))
    echo $((left > 1 ? left : 1)) # to `timeout`, 0 is no limit
}
