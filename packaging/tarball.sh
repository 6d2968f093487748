#!/bin/sh
# Usage: tarball.sh BUILD_DIR
# Packs the program with every library that it loads, and their licences. It takes those from Debian's or Ubuntu's packages.
set -eu

build=$(cd "$1" && pwd)
name=nanochat-$("$build/nanochat" --version | cut -d ' ' -f 2)-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/$name
licences=$top/share/doc/nanochat/licences

cmake --install "$build" --prefix "$top" --component program --strip >/dev/null
mkdir -p "$top/libexec" "$top/lib/fallback" "$licences"
mv "$top/bin/nanochat" "$top/libexec"
install -m 755 "$(dirname "$0")/launcher.sh" "$top/bin/nanochat"
ln -s share/nanochat/runs "$top/runs" # as in a checkout
# An RPATH, unlike a RUNPATH, also serves the libraries' own needs, so they can stay as they are.
# shellcheck disable=SC2016 # the loader expands it
patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$top/libexec/nanochat"

loader=$(realpath "$(patchelf --print-interpreter "$build/nanochat")")
libraries=$(ldd "$build/nanochat" | awk '$2 == "=>" { print $3 }')
# Plugins and drivers ask for these parts of glibc too, and all its parts must be of one version.
for part in libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1; do libraries="$libraries $(dirname "$loader")/$part"; done

# dpkg knows a file under either /lib or /usr/lib, so half of these names have no owner. Some also have a diversion.
# shellcheck disable=SC2046,SC2086 # one argument for each name
dpkg-query --search $(realpath $libraries | sed 's|^/usr||; p; s|^|/usr|') 2>/dev/null |
    grep -v diversion >"$stage/owners" || true

for library in $libraries; do
    case $(grep -F "$(realpath "$library" | sed 's|^/usr||')" "$stage/owners") in
    '')
        echo "$library is from no package, so its licence is unknown" >&2
        exit 1
        ;;
    libc6:* | libstdc++6:* | libgcc-s1:*) cp -L "$library" "$top/lib/fallback" ;;
    *) cp -L "$library" "$top/lib" ;;
    esac
done
cp "$loader" "$top/lib/fallback/nanochat-ld" # the process takes its name

packages=$(cut -d ' ' -f 1 "$stage/owners" | sed 's/:$//' | sort -u)
for package in $packages; do cp -L "/usr/share/doc/${package%:*}/copyright" "$licences/${package%:*}"; done
cp -RL /usr/share/common-licenses "$licences"
{
    echo "The libraries in lib/ are unchanged copies from $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release). Each may be replaced."
    echo "A package's licence is in the file of its name; the texts that those refer to are in common-licenses/."
    echo "On that system, these commands fetch their sources:"
    echo
    # shellcheck disable=SC2086 # one argument for each package
    dpkg-query --show --showformat 'apt-get source ${source:Package}=${source:Version}    # ${Package}\n' $packages
} >"$licences/README"

tar --create --gzip --owner=0 --group=0 --mode=a+rX --sort=name --file "$build/$name.tar.gz" --directory "$stage" "$name"
echo "Wrote $build/$name.tar.gz"
