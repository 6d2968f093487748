#!/bin/sh
# What each worker of a rented TPU runs: mounts a bucket at ~/bucket, fetches the source into ~/nanochat.c, and starts
# the speedrun in the background, with its checkpoints in the bucket and its log in ~/speedrun.log.
# This file needs no other, so it can be copied to a blank VM.
#
# Usage: SOURCE=git-url-or-archive BUCKET=name tpu_worker.sh [base-train's flags]
set -eu

stop() {
    echo "tpu_worker.sh: $*" >&2
    exit 1
}

[ -n "${SOURCE:-}" ] || stop "set SOURCE to nanochat.c's git URL, or to a tar archive of its source on this machine"
[ -n "${BUCKET:-}" ] || stop "set BUCKET to the Cloud Storage bucket that will keep the checkpoints"
bucket=${BUCKET#gs://}
bucket=${bucket%/}
folder=$HOME/bucket
checkout=$HOME/nanochat.c
[ "${NANOCHAT_BASE_DIR:-$folder}" = "$folder" ] || stop "the base directory will be $folder: unset NANOCHAT_BASE_DIR"

mounted_here() { findmnt --noheadings --output SOURCE --mountpoint "$folder"; }

# A folder that is no mount would take the checkpoints all the same, and they would be lost with the VM.
mount_bucket() {
    mkdir -p "$folder"
    if mounted=$(mounted_here); then
        [ "$mounted" = "$bucket" ] || stop "$folder is a mount of $mounted, not of $bucket"
        return 0
    fi
    command -v gcsfuse >/dev/null || stop "gcsfuse is not installed"
    # With its cache of names on, one host would not see the files that another saves.
    gcsfuse --implicit-dirs --metadata-cache-ttl-secs=0 "$bucket" "$folder" || stop "gcsfuse could not mount $bucket"
    mounted_here >/dev/null || stop "$folder is not a mount, although gcsfuse reported no error"
}

# The source takes its name only once it is whole, so that a second try does not start from half of it.
fetch_source() {
    if [ -e "$checkout" ]; then
        echo "Using $checkout, which is here already. Remove it to fetch SOURCE again."
        return 0
    fi
    stage=$(mktemp -d "$checkout.XXXXXX")
    trap 'rm -rf "$stage"' EXIT
    if [ -f "$SOURCE" ]; then
        tar --extract --file "$SOURCE" --directory "$stage" || stop "$SOURCE is not a tar archive"
    else
        git clone --quiet -- "$SOURCE" "$stage/clone" ||
            stop "SOURCE is neither a file nor a repository that git can clone"
    fi
    for top in "$stage" "$stage"/*; do
        [ -e "$top/runs/speedrun.sh" ] || continue
        mv "$top" "$checkout"
        return 0
    done
    stop "SOURCE has no runs/speedrun.sh: it must be the source, not the program's tarball"
}

mount_bucket
fetch_source

# The speedrun inherits the lock, and holds it until it ends.
exec 9>>"$HOME/speedrun.lock"
flock --nonblock 9 || stop "a speedrun is running already: see $HOME/speedrun.log"
NANOCHAT_BASE_DIR=$folder nohup "$checkout/runs/speedrun.sh" "$@" </dev/null >>"$HOME/speedrun.log" 2>&1 &
echo "Started the speedrun. To follow it: tail -f $HOME/speedrun.log"
