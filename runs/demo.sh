#!/bin/sh
# From text to a chat, in minutes: a tokenizer, pretraining, fine-tuning, and a test on unseen questions.
# Usage: [DEVICE=cpu] [DATA=file or folder] demo.sh BUILD_DIR
set -eu

build=$(cd "$1" && pwd)
nanochat=$build/nanochat
home=$build/demo
runs=$(dirname "$0")
export NANOCHAT_BASE_DIR="$home" NANOCHAT_DEVICE="${DEVICE:-cpu}"

heading() { printf '\n== %s\n' "$*"; }

mkdir -p "$home"
[ "$NANOCHAT_DEVICE" = cpu ] || [ "$NANOCHAT_DEVICE" = auto ] || "$nanochat" install "$NANOCHAT_DEVICE" ||
    "$nanochat" devices --check # a Python here may have the plugin

if [ -z "${DATA:-}" ]; then
    # WordNet's definitions, shuffled: its files run from one subject to the next.
    DATA=$home/wordnet.txt
    wordnet=/usr/share/wordnet
    awk 'BEGIN { srand(1) }
         /^[0-9]/ { gloss = substr($0, index($0, "| ") + 2); sub(/ +$/, "", gloss); sub(/\(.*/, "", $5); gsub(/_/, " ", $5)
                    printf "%.9f %s: %s\n", rand(), $5, gloss }' \
        $wordnet/data.noun $wordnet/data.verb $wordnet/data.adj $wordnet/data.adv |
        LC_ALL=C sort | cut -d ' ' -f 2- >"$DATA"
fi
awk -v chats="$home/conversations.jsonl" -v exam="$home/exam.tsv" -f "$runs/demo-conversations.awk"

heading "1/4 Learning a tokenizer from $DATA"
"$nanochat" tok-train --data "$DATA" --vocab-size 2048 --max-chars 100000000

heading "2/4 Pretraining: 4 layers of width 128"
"$nanochat" base-train --data "$DATA" --depth 4 --aspect-ratio 32 --head-dim 32 --window-pattern L --max-seq-len 128 \
    --total-batch-size 2048 --num-iterations 300 --eval-every 100 --eval-tokens 16384 --overwrite

heading "3/4 Fine-tuning on generated conversations"
"$nanochat" chat-sft --data "$home/conversations.jsonl" --init-lr-frac 0.1 --eval-tokens 16384 --overwrite

heading "4/4 Asking questions that it has never seen"
# A reply is right if it makes the right call, and then ends with the right number.
awk -F '\t' '{ print $1; print "clear" }' "$home/exam.tsv" | "$nanochat" chat --temperature 0 --max-tokens 48 |
    paste "$home/exam.tsv" - |
    awk -F '\t' '
        NR <= 5 { printf "You: %s\nAssistant: %s\n", $1, $4 }
        { right += index($4, "<<" $2 "=" $3 ">>") && $4 ~ " " $3 "[.]$" }
        END { printf "\nIt answered %d of %d unseen questions (%.1f%%) by calling the calculator.\n", right, NR, 100 * right / NR
              exit right < 0.95 * NR }'

echo "To talk to it later: $nanochat chat --model $home/chatsft_checkpoints/d4"
if [ -t 0 ] && [ -t 1 ]; then
    heading "Your turn: it adds, subtracts and multiplies numbers under 1000"
    "$nanochat" chat --temperature 0
fi
