// Who may call the routes that are not public. A server with an API key requires that key. A server without one accepts
// any client, except web pages from other sites.
#pragma once

#include "server/http.h"

bool has_api_key(const HttpCall *call); // the server must have one
bool is_from_another_site(const HttpCall *call);
