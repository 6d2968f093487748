#!/bin/sh
# Usage: [DESTDIR=folder] uninstall.sh BUILD_DIR PREFIX
# Removes the files that install.sh would write. Models, plugins and data stay.
set -eu

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
DESTDIR=$stage "$(dirname "$0")/install.sh" "$1" / >/dev/null

prefix=${DESTDIR:-}$2
(cd "$stage" && find . ! -type d) | while read -r file; do rm -fv "$prefix/${file#./}"; done
[ ! -d "$prefix/share/doc/nanochat" ] || find "$prefix/share/doc/nanochat" -type d -empty -delete
