#!/bin/sh
# Usage: [DESTDIR=folder] uninstall.sh BUILD_DIR PREFIX
# Removes the files that install.sh would write. Models, plugins and data stay.
set -eu

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
DESTDIR=$stage "$(dirname "$0")/install.sh" "$1" / >/dev/null

prefix=${DESTDIR:-}$2
(cd "$stage" && find . ! -type d) | while read -r file; do rm -fv "$prefix/${file#./}"; done
for folder in share/doc/nanochat share/nanochat/runs share/nanochat/bench; do
    [ ! -d "$prefix/$folder" ] || find "$prefix/$folder" -type d -empty -delete
done
rmdir "$prefix/share/nanochat" 2>/dev/null || true # under ~/.local, it also holds the plugins
