# shellcheck shell=sh
# What the run scripts share. They source it from the top of the repository.

nanochat=${NANOCHAT_PROGRAM:-build/nanochat}

# Builds the program, unless NANOCHAT_PROGRAM names one, and checks the device $1.
prepare_device() {
    export NANOCHAT_DEVICE="$1"
    if [ -z "${NANOCHAT_PROGRAM:-}" ]; then
        scripts/install-packages.sh build
        make
    fi
    # If pip can't fetch the plugin, a Python here may have one. The check fails if none does.
    [ "$1" = cpu ] || "$nanochat" install "$1" || echo "Trying a copy of the plugin that is here already" >&2
    "$nanochat" devices --check
}

# The base directory may be a bucket that every host shares. Downloads belong on each host's own disk, so the commands
# get a base directory there, with links to the first for what must outlive the machine.
keep_downloads_local() {
    lasting=${NANOCHAT_BASE_DIR:-$HOME/.cache/nanochat}
    here=${DATA_DIR:-$HOME/nanochat-data}
    mkdir -p "$lasting" "$here"
    lasting=$(cd "$lasting" && pwd -P)
    here=$(cd "$here" && pwd -P)
    export NANOCHAT_BASE_DIR="$here"
    [ "$here" != "$lasting" ] || return 0
    for folder in base_checkpoints chatsft_checkpoints chatrl_checkpoints base_eval metrics xla_cache; do
        mkdir -p "$lasting/$folder"
        ln -sfT "$lasting/$folder" "$here/$folder"
    done
}

# Fetches $1 shards of about 100 MB. The same text always gives the same tokenizer, so each new machine learns its own.
prepare_text() {
    "$nanochat" dataset --num-files "$1" --corpus "${CORPUS:-climbmix}"
    [ -e "$NANOCHAT_BASE_DIR/tokenizer/tokenizer.bpe.json" ] || "$nanochat" tok-train --vocab-size "${VOCAB_SIZE:-32768}"
}
