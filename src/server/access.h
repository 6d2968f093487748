// Who may call the routes that are not public. A server with an API key requires that key. A server without one accepts
// any client, except web pages from sites that the user has not named.
#pragma once

#include "server/http.h"

bool has_api_key(const HttpCall *call); // the server must have one

// Any web page can make its visitor's browser send a request here: cross-site request forgery. The browser then names
// the page's site in Origin.
bool is_from_another_site(const HttpCall *call);

// DNS rebinding: a site can point its own name at 127.0.0.1. Its pages are then of the server's own origin, and only
// the name in Host gives them away.
bool has_foreign_host(const HttpCall *call);
