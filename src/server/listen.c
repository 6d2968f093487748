// Resolves --host, and listens on the first of its addresses that works.
#include "server/listen.h"

#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

// Asks the system where the socket listens, since it may have chosen the port.
static bool describe_address(Listening *listening) {
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    if (getsockname(listening->socket, address, &size) != 0) return false;
    char host[64];
    char port[8];
    int as_numbers = NI_NUMERICHOST | NI_NUMERICSERV;
    if (getnameinfo(address, size, host, sizeof host, port, sizeof port, as_numbers) != 0) return false;

    listening->is_loopback = starts_with(host, "127.") || strcmp(host, "::1") == 0;
    bool is_ipv6 = strchr(host, ':') != NULL;
    snprintf(listening->url, sizeof listening->url, is_ipv6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return true;
}

// On failure errno says why, and the socket may still be open.
static bool listen_at(const struct addrinfo *address, Listening *listening) {
    listening->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listening->socket < 0) return false;
    int reuse = 1; // so that a restarted server gets its port back at once
    if (setsockopt(listening->socket, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) != 0) return false;
    if (bind(listening->socket, address->ai_addr, address->ai_addrlen) != 0) return false;
    if (listen(listening->socket, SOMAXCONN) != 0) return false;
    return describe_address(listening);
}

bool listen_on(const char *host, int port, Listening *listening) {
    *listening = (Listening){.socket = -1};
    AUTO_FREE char *port_text = format_string("%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    int code = getaddrinfo(host, port_text, &hints, &addresses);
    if (code != 0) return fail("cannot find the address of --host %s: %s", host, gai_strerror(code));

    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        if (listen_at(address, listening)) break;
        error_set(ERROR_SYSTEM, "cannot listen on --host %s and --port %d", host, port);
        listening_close(listening);
    }
    freeaddrinfo(addresses);
    return listening->socket >= 0;
}

void listening_close(Listening *listening) {
    if (listening->socket >= 0) close(listening->socket);
    listening->socket = -1;
}
