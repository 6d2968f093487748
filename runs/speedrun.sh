#!/bin/sh
# From a blank TPU VM to a chat: depth 24, sized for a v6e-8. On a pod, run it on every host.
# After a preemption, run it again: with NANOCHAT_BASE_DIR on storage that outlives the VM, it carries on.
#
# ClimbMix, the pretraining text, is licensed CC BY-NC: not for commercial use.
# The variables below change its size and sources. Arguments go to base-train.
set -eu
cd "$(dirname "$0")/.."

device=${DEVICE:-tpu}
depth=${DEPTH:-24}
shards=${SHARDS:-170} # about 100 MB each
data=${DATA_DIR:-$HOME/nanochat-data} # on each host's own disk
hub=${HF_ENDPOINT:-https://huggingface.co}
nanochat=${NANOCHAT_PROGRAM:-build/nanochat}
export NANOCHAT_DEVICE="$device"

if [ -z "${NANOCHAT_PROGRAM:-}" ]; then
    scripts/install-packages.sh build download
    make
fi
[ "$device" = cpu ] || "$nanochat" install "$device"
"$nanochat" devices --check

# Reads "URL FILE" lines, and fetches the files that are missing. A file gets its name only once it is whole.
download() {
    # shellcheck disable=SC2016 # the inner shell expands them
    xargs -n 2 -P 8 sh -c '[ -e "$2" ] ||
        { curl --fail --silent --show-error --location --retry 5 --create-dirs --output "$2.part" "$1" && mv "$2.part" "$2"; }' sh
}

echo "Downloading $shards shards and the conversations to $data"
mkdir -p "$data"
climbmix=$hub/datasets/karpathy/climbmix-400b-shuffle/resolve/main
(
    cd "$data"
    seq -f %05.0f 0 $((shards - 1)) | sed "s|.*|$climbmix/shard_&.parquet train/shard_&.parquet|" | download
    echo "$climbmix/shard_06542.parquet validation/shard_06542.parquet" | download
    for source in HuggingFaceTB/smol-smoltalk/parquet/default openai/gsm8k/parquet/main; do
        listing=$(curl --fail --silent --show-error --location --retry 5 "$hub/api/datasets/$source/train")
        echo "$listing" | grep -o 'http[^"]*' | awk -v folder="${source%%/*}" '{ printf "%s %s/%05d.parquet\n", $0, folder, NR }' | download
    done
)

# The same text always gives the same tokenizer, so each host, and each new VM, can learn its own.
[ -e "$data/tokenizer/tokenizer.bpe.json" ] ||
    "$nanochat" tok-train --data "$data/train" --vocab-size "${VOCAB_SIZE:-32768}" --output "$data/tokenizer"

"$nanochat" base-train --depth "$depth" --target-param-data-ratio 8 --tokenizer "$data/tokenizer" \
    --data "$data/train" --val-data "$data/validation" --packing crop "$@"

# GSM8K, which teaches the calculator, counts four times.
gsm8k=$data/openai
"$nanochat" chat-sft --model-tag "d$depth" --data "$gsm8k" --data "$gsm8k" --data "$gsm8k" --data "$gsm8k" \
    --data "$data/HuggingFaceTB"

"$nanochat" chat --model-tag "d$depth" --prompt "Why is the sky blue?"
echo "To go on talking: $nanochat chat --model-tag d$depth"
