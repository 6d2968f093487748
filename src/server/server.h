// The HTTP server: OpenAI's routes, /health, /metrics and the chat page. Each connection has a thread.
#pragma once

#include "engine/engine.h"
#include "server/options.h"

typedef struct {
    int socket; // -1 once closed, or taken over by serve
    bool is_loopback;
    char url[128];
} Listening;

bool listen_on(const char *host, int port, Listening *listening); // port 0 takes any that is free
void listening_close(Listening *listening);

// Returns after SIGINT or SIGTERM, once the replies under way are sent. The caller must be catching interrupts.
bool serve(Listening *listening, Engine *engine, const ServerOptions *options);
