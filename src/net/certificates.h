// Chooses the CA certificates that downloads trust.
#pragma once

#include <curl/curl.h>

#include "base/error.h"

// Those in SSL_CERT_FILE, CURL_CA_BUNDLE and SSL_CERT_DIR. By default the host's, even for a libcurl that was built on
// another distribution.
bool trust_certificates(CURL *curl);
