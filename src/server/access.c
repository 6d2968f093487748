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

bool is_from_another_site(const HttpCall *call) {
    const char *origin = http_header(call, "Origin"); // scheme://host
    if (!*origin || http_has_allowed_origin(call)) return false;
    const char *separator = strstr(origin, "://");
    return !separator || strcasecmp(separator + strlen("://"), http_header(call, "Host")) != 0;
}

// Less its port, the brackets of an IPv6 address, and the dot that may end a name. The caller frees it.
static char *bare_host(const char *host) {
    bool has_brackets = *host == '[';
    if (has_brackets) host++;
    size_t size = strcspn(host, has_brackets ? "]" : ":");
    if (size && host[size - 1] == '.') size--;
    return format_string("%.*s", (int)size, host);
}

// No DNS record can point these anywhere else.
static bool names_this_machine(const char *name) {
    if (strcasecmp(name, "localhost") == 0 || ends_with(name, ".localhost")) return true;
    if (strcmp(name, "::1") == 0 || strcmp(name, "0.0.0.0") == 0) return true;
    bool is_numeric = name[strspn(name, "0123456789.")] == '\0';
    return is_numeric && starts_with(name, "127.");
}

bool has_foreign_host(const HttpCall *call) {
    const ServerOptions *options = call->server->options;
    const char *host = http_header(call, "Host");
    if (!call->server->is_loopback || !*host) return false; // a browser always sends one
    AUTO_FREE char *name = bare_host(host);
    if (names_this_machine(name) || strcasecmp(name, options->host) == 0) return false;
    for (size_t i = 0; i < options->allowed_hosts.count; i++) {
        AUTO_FREE char *allowed = bare_host(options->allowed_hosts.items[i]);
        if (strcmp(allowed, "*") == 0 || strcasecmp(allowed, name) == 0) return false;
    }
    return true;
}
