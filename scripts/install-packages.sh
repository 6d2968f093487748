#!/bin/sh
# Installs whichever Debian or Ubuntu packages are missing from the named groups: build, demo, package, test, arm, fuzz, lint.
set -eu

# Ubuntu has Chromium only as a snap, which needs snapd and takes minutes. Without it, the chat page's tests are skipped.
browser="chromium chromium-driver"
if grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release; then browser=; fi
# Ubuntu 22.04 has libFuzzer in libclang-common-14-dev, which comes with the compiler.
fuzzer=libclang-rt-14-dev
if grep -qsx 'UBUNTU_CODENAME=jammy' /etc/os-release; then fuzzer=; fi

packages=
for group in "$@"; do
    case $group in
    build)
        packages="$packages gcc make libc6-dev cmake ninja-build pkg-config python3-pip ca-certificates libedit-dev libgmp-dev
            libcurl4-openssl-dev libmd-dev libmicrohttpd-dev libyaml-dev bubblewrap libseccomp-dev
            libarchive-dev libbrotli-dev libcsv-dev liblz4-dev libmd4c-dev
            libjansson-dev libpcre2-dev libsnappy-dev libutf8proc-dev libxxhash-dev libzip-dev libzstd-dev zlib1g-dev"
        ;;
    demo) packages="$packages wordnet-base" ;;
    package) packages="$packages dpkg-dev file patchelf" ;;
    test) packages="$packages libcmocka-dev python3-venv $browser groff-base openssl zsh fish" ;;
    arm) packages="$packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" ;;
    fuzz) packages="$packages clang-14 $fuzzer" ;;
    lint) packages="$packages git python3-venv clang-format-14 clang-tidy-14 shellcheck" ;;
    *)
        echo "unknown group of packages: $group" >&2
        exit 2
        ;;
    esac
done

if ! command -v apt-get >/dev/null; then
    # shellcheck disable=SC2086 # split, to print them on one line
    echo "There is no apt-get here, so nothing is installed. You need the equivalents of:" $packages
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing with apt-get:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
# A new cloud machine is busy upgrading itself for its first minutes. `install` can wait for the lock, but `update` can't.
tries=1
until $as_root apt-get update -qq; do
    if [ "$tries" -ge 10 ]; then
        echo "The lists of packages could not be updated; going on with the ones that are here." >&2
        break
    fi
    echo "Trying again in 15 seconds" >&2
    sleep 15
    tries=$((tries + 1))
done
# NEEDRESTART_MODE keeps Ubuntu from asking which services to restart, or restarting them.
# shellcheck disable=SC2086 # one argument for each package
$as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l \
    apt-get install -qq -y --no-install-recommends --no-remove -o DPkg::Lock::Timeout=600 $missing >/dev/null
