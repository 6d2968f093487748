#include "net/certificates.h"

#include "os/file.h"

static const char *const BUNDLES[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, Red Hat
    "/etc/pki/tls/certs/ca-bundle.crt",                  // their older name
    "/etc/ssl/ca-bundle.pem",                            // SUSE
};

// Python's clients read the first, and curl the second. A machine may well have both, for different reasons.
static const char *const BUNDLE_VARIABLES[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE"};

static const char *hosts_bundle(void) {
    const char *built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (!built_in || is_file(built_in)) return NULL;
    for (int i = 0; i < COUNT_OF(BUNDLES); i++)
        if (is_file(BUNDLES[i])) return BUNDLES[i];
    return NULL;
}

static bool read_named_bundles(Text *certificates) {
    for (int i = 0; i < COUNT_OF(BUNDLE_VARIABLES); i++) {
        const char *path = environment(BUNDLE_VARIABLES[i]);
        if (!path) continue;
        AUTO(file_unmap) Slice contents = {0};
        if (!file_map(path, &contents)) return fail_in("%s", BUNDLE_VARIABLES[i]);
        text_append(certificates, contents.data, contents.size);
        text_add(certificates, "\n");
    }
    return true;
}

bool trust_certificates(CURL *curl) {
    if (environment("SSL_CERT_DIR")) curl_easy_setopt(curl, CURLOPT_CAPATH, environment("SSL_CERT_DIR"));
    const char *bundle = hosts_bundle();
    if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);

    AUTO(text_free) Text named = {0};
    if (!read_named_bundles(&named)) return false;
    if (!named.count) return true;
    struct curl_blob blob = {named.items, named.count, CURL_BLOB_COPY}; // it takes the place of CURLOPT_CAINFO
    CURLcode code = curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    if (code) return fail("this libcurl cannot take SSL_CERT_FILE or CURL_CA_BUNDLE: %s", curl_easy_strerror(code));
    return true;
}
