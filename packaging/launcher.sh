#!/bin/sh
# bin/nanochat of the tarball. It may be linked to from anywhere.

self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self")
case $self in
*/*) top=${self%/*}/.. ;;
*) top=.. ;;
esac

# The host's glibc and libstdc++ suit its drivers and name services, so ours are only for when those can't load the program.
# Neither way sets LD_LIBRARY_PATH, which the programs that we start would inherit.
if "$top/libexec/nanochat" --version >/dev/null 2>&1; then
    exec "$top/libexec/nanochat" "$@"
fi
exec "$top/lib/fallback/nanochat-ld" --library-path "$top/lib/fallback:$top/lib" "$top/libexec/nanochat" "$@"
