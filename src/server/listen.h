// The server's listening socket. It is opened apart from the server, so that a port in use shows before the slow work
// of loading and compiling a model.
#pragma once

#include <stdbool.h>

typedef struct {
    int socket;       // -1 once it is closed, or taken over by serve
    bool is_loopback; // only this machine can connect
    char url[128];
} Listening;

bool listen_on(const char *host, int port, Listening *listening); // port 0 takes any that is free
void listening_close(Listening *listening);
