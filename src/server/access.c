// Checks a request's Authorization, Origin and Host headers.
#include "server/access.h"

#include <strings.h>

// A constant-time comparison: it never stops at the first difference, so its time does not tell how much of a guess is
// right. `secret` must not be empty.
static bool equals_secret(const char *guess, const char *secret) {
    size_t secret_size = strlen(secret);
    size_t differing_bits = secret_size ^ strlen(guess);
    for (size_t i = 0; guess[i]; i++) differing_bits |= (unsigned char)(guess[i] ^ secret[i % secret_size]);
    return differing_bits == 0;
}

bool has_api_key(const HttpCall *call) {
    const char *scheme = "Bearer ";
    const char *authorization = http_header(call, "Authorization");
    if (!*authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return false;
    return equals_secret(authorization + strlen(scheme), call->server->options->api_key);
}

// `host` may end with a port.
static bool is_loopback_name(const char *host) {
    if (starts_with(host, "[::1]")) return true;
    Slice name = {host, strcspn(host, ":")};
    if (slice_equal(name, slice_of("localhost"))) return true;
    bool is_numeric = strspn(host, "0123456789.") == name.size;
    return is_numeric && starts_with(host, "127.");
}

// Any web page can make its visitor's browser send a request here: cross-site request forgery. The browser then names
// the page's site in Origin.
bool is_from_another_site(const HttpCall *call) {
    const char *origin = http_header(call, "Origin"); // scheme://host
    const char *host = http_header(call, "Host");
    if (!*origin) return false;
    const char *separator = strstr(origin, "://");
    if (!separator) return true;
    if (strcmp(separator + strlen("://"), host) != 0) return true;
    // DNS rebinding: a site can point its own name at 127.0.0.1, and then Origin and Host agree.
    return call->server->is_loopback && !is_loopback_name(host);
}
