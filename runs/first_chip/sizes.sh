# shellcheck shell=bash
# How much work first_chip.sh gives each kind of device. parts.sh sets `devices` and `scratch`, and uses the rest.
# shellcheck disable=SC2034,SC2154

# The model that learns from real text. It has two layers, to compile quickly, and the smallest head and context
# that the TPU's fused attention takes.
small_depth=2
small_width=128
small_head=128
small_context=128
small_vocabulary=1024
small_rows=$(((8 + devices - 1) / devices * devices)) # at least 8, and the same number on each device
pretraining_steps=150
tuning_steps=150

# The model that is timed. A step's tokens and a micro-batch's rows are for each device; with no rows, the program
# chooses as many as fit.
depth=12
width_per_layer=64
vocabulary=32768
context=2048
step_tokens=65536
rows=
timed_steps=3
reply_tokens=256

# Upstream must be told its rows, and we take the same. A large card gets upstream's own step.
if [ "$DEVICE" = cuda ]; then
    mebibytes=$(awk '$NF == "MiB" && (!least || $(NF - 1) < least) { least = $(NF - 1) } END { print least + 0 }' \
        "$scratch/cards")
    if [ "$mebibytes" -ge 70000 ]; then
        rows=32 step_tokens=524288
    elif [ "$mebibytes" -ge 38000 ]; then
        rows=16 step_tokens=262144
    else
        rows=4 step_tokens=32768
    fi
fi

# A few cores could not finish that in time, so they train a narrower model on shorter rows.
if [[ $DEVICE == *cpu || $MINIATURE == 1 ]]; then
    width_per_layer=20 vocabulary=4096 context=256 step_tokens=512 rows=2 reply_tokens=32
fi

if [ "$MINIATURE" = 1 ]; then
    small_width=64 small_head=32 small_context=64 tuning_steps=200
    depth=1 width_per_layer=64 vocabulary=512 context=128 step_tokens=256 timed_steps=1 reply_tokens=8
fi

small_step_tokens=$((small_rows * small_context))
