#!/usr/bin/env bash
# Runs one part of first_chip.sh, which exports the settings. What it prints is the part's log.
# Usage: parts.sh PART LOGS SCRATCH
set -eu

part=$1 logs=$2 scratch=$3
here=$(dirname "$0")
result=$logs/$part/result.json
export NANOCHAT_BASE_DIR=$scratch/home NANOCHAT_DUMP_PROGRAMS=$logs/$part/programs HF_HUB_OFFLINE=1
unset NANOCHAT_API_KEY
trap '[ $? = 0 ] || exit "${failure:-1}"' EXIT # a command that is killed must not look like the time limit

# Later parts learn from earlier ones through small files.
remember() { echo "$2" >"$scratch/$1"; }
recall() { cat "$scratch/$1" 2>/dev/null || true; }

devices=${NUM_DEVICES:-$(recall devices)}
devices=${devices:-1}
on_the_chips=(--device "$DEVICE" --num-devices "$devices")
# shellcheck source=runs/first_chip/sizes.sh
. "$here/sizes.sh"

# Adds to the part's row in the report.
figure() { echo "$*" >>"$logs/$part/figures"; }

fail() {
    echo "$*"
    exit 1
}

# Logs the command, so that it can be repeated by hand, and keeps what it prints.
record() {
    local status=0
    echo "\$ ${1##*/}$(printf ' %q' "${@:2}")"
    "$@" >"$result" || status=$?
    [ "$status" != 0 ] || return 0
    cat "$result"
    echo "It exited with status $status."
    return 1
}

nanochat() { record "$NANOCHAT_PROGRAM" "$@" --json; }

# The first string, number or list of numbers with the name $1, in the JSON $2 or else the last command's.
member() {
    local pattern='"'$1'": ?("(([^"\]|\\.)*)"|\[([^]]*)\]|([^,}]*))'
    [[ ${2:-$(<"$result")} =~ $pattern ]] || fail "the result has no $1: ${2:-$(<"$result")}" >&2
    echo "${BASH_REMATCH[2]}${BASH_REMATCH[4]}${BASH_REMATCH[5]}"
}

# Prints the arithmetic $2 in the format $1.
compute() { awk "BEGIN { printf \"$1\", $2 }"; }

# A plugin's version is in the names of pip's records, at most three folders above it.
wheels_of() {
    local folder=$1 wheel
    for _ in 1 2 3; do
        folder=$(dirname "$folder")
        for wheel in "$folder"/{libtpu,jax_cuda*_pjrt,nvidia_cudnn,xla_cpu_pjrt}*.dist-info; do
            [ ! -e "$wheel" ] || figure "$(basename "$wheel" .dist-info)"
        done
    done
}

part_device() {
    local entry description plugin
    nanochat devices ${NUM_DEVICES:+--num-devices "$NUM_DEVICES"}
    entry=$(<"$result")
    entry=${entry#*\"name\": \""$DEVICE"\"}
    entry=${entry%%\"name\": *}
    if [[ $entry == *'"plugin": '* ]]; then
        plugin=$(member plugin "$entry")
        figure "plugin $plugin"
        wheels_of "$plugin"
    fi
    [ "$(member available "$entry")" = true ] || fail "$(member reason "$entry")"
    description=$(member description "$entry")
    figure "$description"
    [[ ! $description =~ \(([0-9]+)\ x\  ]] || remember devices "${BASH_REMATCH[1]}"
}

part_golden() {
    local name error limit
    nanochat devices --check --attention plain "${on_the_chips[@]}"
    for name in logit loss gradient; do
        error=$(member "${name}_error")
        limit=$(member "${name}_limit")
        figure "$name error $(compute %.1e "$error") (limit $(compute %.1e "$limit"))"
    done
}

part_attention() {
    local flags=()
    if [ "$DEVICE" = xla-cpu ]; then
        flags=(--dtype bf16 --attention emulated)
        figure "the TPU kernel's arithmetic, as plain ops"
    fi
    nanochat devices --check-attention "${flags[@]}" "${on_the_chips[@]}"
    if [ "$(member fused_attention)" = true ]; then
        figure "fused attention matches plain attention"
    else
        figure "this device has no fused attention"
    fi
}

# The three stages from text to a chat model. The first takes the text, and the others say where to run.
learn_tokenizer() {
    nanochat tok-train --data "$1" --vocab-size "$small_vocabulary" --max-chars 2000000 && remember text "$1"
}

pretrain() {
    nanochat base-train --data "$(recall text)" --depth "$small_depth" --max-seq-len "$small_context" \
        --aspect-ratio $((small_width / small_depth)) --head-dim "$small_head" \
        --total-batch-size "$small_step_tokens" --num-iterations "$pretraining_steps" --warmup-steps 5 \
        --eval-every -1 --sample-every -1 --overwrite "$@"
}

# The conversations come in a random order, or the model would learn which reply is next and not read the question.
fine_tune() {
    awk '{ lines[NR] = $0 } END { srand(1); for (i = 0; i < 4000; i++) print lines[1 + int(rand() * NR)] }' \
        "$here/conversations.jsonl" >"$scratch/conversations.jsonl"
    nanochat chat-sft --data "$scratch/conversations.jsonl" --num-iterations "$tuning_steps" \
        --init-lr-frac 0.3 --eval-every -1 --overwrite "$@"
}

not_run() {
    figure "$*"
    failure=$NOT_RUN
    fail "$*"
}

# Where an earlier part failed, the host makes what that should have, so that this one can still try the chip.
need_tokenizer() {
    [ -z "$(recall text)" ] || return 0
    learn_tokenizer "$PROSE" || not_run "there is no tokenizer, even from our documentation"
    figure "on our documentation, since the tokenizer part failed"
}

need_base_model() {
    [ -z "$(recall pretrained)" ] || return 0
    need_tokenizer
    pretrain --device cpu || not_run "there is no pretrained model, even from the cpu"
    remember pretrained yes
    figure "from a model pretrained on the cpu, since that part failed"
}

need_chat_model() {
    [ -z "$(recall tuned)" ] || return 0
    need_base_model
    fine_tune --device cpu || not_run "there is no fine-tuned model, even from the cpu"
    figure "from a model fine-tuned on the cpu, since that part failed"
}

# The last five steps' mean loss must be at most $1 of the first step's. A loss that is not finite is null in JSON.
check_that_the_loss_fell() {
    local losses first last
    losses=$(member step_losses)
    [[ $losses =~ ^[-+0-9.e,\ ]+$ ]] || fail "not every loss is a number: $losses"
    first=${losses%%,*}
    last=$(awk -F , '{ for (i = NF - 4; i <= NF; i++) sum += $i; print sum / 5 }' <<<"$losses")
    figure "loss $(compute %.2f "$first") to $(compute %.2f "$last")"
    [ "$(compute %d "($last <= $1 * $first)")" = 1 ] ||
        fail "the loss went from $first to $last, and should have fallen to $1 of where it began"
}

part_tokenizer() {
    local source="our documentation"
    [ -z "$DATA" ] || source="the text in DATA"
    learn_tokenizer "${DATA:-$PROSE}"
    figure "$(member vocab_size) tokens from $(member characters) characters of $source"
}

part_pretraining() {
    need_tokenizer
    figure "depth $small_depth, width $small_width, context $small_context," \
        "$pretraining_steps steps of $small_step_tokens tokens"
    pretrain "${on_the_chips[@]}"
    check_that_the_loss_fell 0.9
    remember pretrained yes
}

part_fine_tuning() {
    need_base_model
    figure "$tuning_steps steps"
    fine_tune "${on_the_chips[@]}"
    check_that_the_loss_fell 0.2
    remember tuned yes
}

# Posts the JSON $2 to our server on the port $1, and prints the response. HTTP 1.0 ends it by closing the connection.
ask_server() {
    exec 4<>"/dev/tcp/127.0.0.1/$1"
    printf 'POST /v1/chat/completions HTTP/1.0\r\nHost: 127.0.0.1:%s\r\n' "$1" >&4
    printf 'Content-Type: application/json\r\nContent-Length: %s\r\n\r\n%s' "${#2}" "$2" >&4
    cat <&4
}

# The model knows its few conversations by heart, so the reply to the first has one right text.
part_serving() {
    local lesson question taught server ready url response reply
    need_chat_model
    read -r lesson <"$here/conversations.jsonl"
    question=$(member prompt "$lesson")
    taught=$(member response "$lesson")

    # It compiles a program for each size of batch before it starts, so it gets only one size.
    local command=(serve --port 0 --batch-size 1 --cache-tokens 1024 "${on_the_chips[@]}" --json)
    echo "\$ nanochat ${command[*]}"
    exec 3< <(exec "$NANOCHAT_PROGRAM" "${command[@]}")
    server=$!
    read -r ready <&3 || fail "the server did not start"
    url=$(member url "$ready")
    response=$(ask_server "${url##*:}" \
        "{\"messages\": [{\"role\": \"user\", \"content\": \"$question\"}], \"temperature\": 0, \"max_tokens\": 64}")
    [[ $response == HTTP/1.?\ 200* ]] || fail "the server answered: ${response:-nothing}"
    reply=$(member content "$response")
    figure "\"$question\" got \"$reply\""
    [ "$reply" = "$taught" ] || fail "the reply should have been \"$taught\""
    kill -TERM "$server"
    wait "$server" || fail "the server exited with status $?"
}

# Both programs take these flags.
training=(--depth "$depth" --aspect-ratio "$width_per_layer" --vocab-size "$vocabulary" --max-seq-len "$context"
    ${rows:+--device-batch-size "$rows"} --num-iterations "$timed_steps")
decoding=(--depth "$depth" --vocab-size "$vocabulary" --batch-size "$REPLIES" --max-tokens "$reply_tokens")

part_training() {
    local speed tokens=$((step_tokens * devices))
    figure "depth $depth, width $(((depth * width_per_layer + 127) / 128 * 128)), vocabulary $vocabulary," \
        "context $context, $tokens tokens a step${rows:+, $rows rows at a time}, on $devices x $DEVICE"
    nanochat bench train "${training[@]}" --total-batch-size "$tokens" "${on_the_chips[@]}"
    speed=$(member tokens_per_second)
    figure "$(compute %.0f "$speed") tokens/s, $(compute %.3f "$tokens / $speed") s a step"
    remember training "$(compute %f "$speed / $devices")"
}

# A short prompt saves compiling a second program to read it.
part_decoding() {
    local speed
    figure "depth $depth, vocabulary $vocabulary, $REPLIES x $reply_tokens tokens, on 1 x $DEVICE"
    nanochat bench infer "${decoding[@]}" --prompt-tokens 16 --device "$DEVICE" --num-devices 1
    speed=$(member decode_tokens_per_second)
    figure "$(compute %.0f "$speed") tokens/s"
    remember decoding "$speed"
}

# Upstream gets the work of one of our devices. $1 is our part, $2 the figure's name, and the rest are arguments.
compare_with_upstream() {
    local ours theirs
    export PYTHONDONTWRITEBYTECODE=1 # the checkout is the user's
    record "$PYTHON" "$here/../../bench/upstream.py" "$UPSTREAM" "${@:3}" --device "${DEVICE#xla-}"
    theirs=$(member "$2")
    figure "the same on one device, with PyTorch $(member torch) and $(member attention)"
    figure "$(compute %.0f "$theirs") tokens/s"
    ours=$(recall "$1")
    if [ -n "$ours" ]; then
        figure "ours is $(compute %.2f "$ours / $theirs") times as fast," \
            "and takes $(compute %.2f "$theirs / $ours") of its time"
    else
        figure "no ratio, since our $1 failed"
    fi
}

part_upstream_training() {
    compare_with_upstream training tokens_per_second train "${training[@]}" --total-batch-size "$step_tokens"
}

part_upstream_decoding() {
    compare_with_upstream decoding decode_tokens_per_second infer "${decoding[@]}"
}

"part_${part//-/_}"
