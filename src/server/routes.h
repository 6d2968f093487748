// The routes: what each path answers.
#pragma once

#include "server/http.h"

// Both return false if the connection must be dropped.
// Once the headers have come: sets call->route, or else refuses the request without waiting for its body.
bool route_headers(HttpCall *call, const char *method);
// Once the body has come too: responds.
bool route_call(HttpCall *call);
