#!/bin/sh
# Usage: [DESTDIR=folder] install.sh BUILD_DIR PREFIX
set -eu

cmake --install "$1" --prefix "$2"
rm -f "$1/install_manifest.txt" # under sudo it would be root's, and in the way of the owner's next install or package
[ -n "${DESTDIR:-}" ] || [ "$(id -u)" != 0 ] || [ "$2" != /usr/local ] || ldconfig
