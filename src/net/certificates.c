#include "net/certificates.h"

#include <curl/curl.h>

#include "os/file.h"

static const char *const BUNDLES[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, Red Hat
    "/etc/pki/tls/certs/ca-bundle.crt",                  // their older name
    "/etc/ssl/ca-bundle.pem",                            // SUSE
};

const char *certificate_bundle(void) {
    if (getenv("CURL_CA_BUNDLE")) return getenv("CURL_CA_BUNDLE");
    const char *built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (!built_in || is_file(built_in)) return NULL;
    for (int i = 0; i < COUNT_OF(BUNDLES); i++)
        if (is_file(BUNDLES[i])) return BUNDLES[i];
    return NULL;
}
