#!/usr/bin/env bash
# Trains a narrow model of depth 12 with an early exit and without, and measures both on held-out text.
#   NANOCHAT_BASE_DIR=FOLDER bench/early_exit.sh TRAINING_TEXT HELD_OUT_TEXT
# The training text should be shuffled, and about 12 MB. Run again, it passes over the training.
set -euo pipefail
program=${NANOCHAT_PROGRAM:-$(dirname "$0")/../build/nanochat}
: "${NANOCHAT_BASE_DIR:?name a folder for the models}"
training=$1 held_out=$2

[ -d "$NANOCHAT_BASE_DIR/tokenizer" ] || "$program" tok-train --data "$training" --vocab-size 4096
train() {
    "$program" base-train --data "$training" --depth 12 --aspect-ratio 10 --head-dim 64 --max-seq-len 256 \
        --total-batch-size 4096 --num-iterations 800 --eval-every -1 --sample-every -1 --model-tag "$@"
    echo "$1: $("$program" base-eval --eval bpb --val-data "$held_out" --split-tokens 1000000 --model-tag "$1")"
}
train plain
train exit --train-exit

for setting in 1 0.2 0.12 "0.3 --lossless" "0.2 --lossless" "0.05 --lossless"; do
    echo "--early-exit $setting"
    # shellcheck disable=SC2086 # a setting may be several arguments
    "$program" bench infer --device cpu --threads 1 --model-tag exit --data "$held_out" --prompts 114 --max-tokens 64 \
        --early-exit $setting | tail -n 2
done
