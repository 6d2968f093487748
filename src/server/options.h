// How a server is set up.
#pragma once

#include "server/request.h"

typedef struct {
    ServedModel served;
    const char *api_key; // NULL for none
    int64_t body_limit, queue_limit;
} ServerOptions;
