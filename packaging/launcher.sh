#!/bin/sh
# bin/nanochat of the tarball. It may be linked to from anywhere.

self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self")
case $self in
*/*) top=${self%/*}/.. ;;
*) top=.. ;;
esac

# Our libcurl knows only Debian's place for the certificates. The others are Fedora's, new and old, SUSE's and Alpine's.
for bundle in "${CURL_CA_BUNDLE:-}" "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt \
    /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
    if [ -r "$bundle" ]; then
        export CURL_CA_BUNDLE="${CURL_CA_BUNDLE:-$bundle}"
        break
    fi
done

# The host's glibc and libstdc++ suit its drivers and name services, so ours are only for when those can't load the program.
# Neither way sets LD_LIBRARY_PATH, which the programs that we start would inherit.
if "$top/libexec/nanochat" --version >/dev/null 2>&1; then
    exec "$top/libexec/nanochat" "$@"
fi
exec "$top/lib/fallback/ld.so" --library-path "$top/lib/fallback:$top/lib" "$top/libexec/nanochat" "$@"
