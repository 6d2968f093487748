// The HTTP server: OpenAI's routes, /health, /metrics and the chat page.
//
// Each connection has a thread, and one more thread runs the engine for them all. A request for a completion goes:
//
//     on its connection's thread   server.c      receives the headers and the body
//                                  routes.c      finds the route, and checks access (access.c)
//                                  request.c     turns the JSON into prompts and settings
//     on the engine's thread       service.c     submits the jobs, and steps the engine
//                                  choice.c      turns new tokens into text
//                                  completion.c  puts that text into OpenAI's JSON
//     on its connection's thread   routes.c      sends it
#pragma once

#include "engine/engine.h"
#include "server/listen.h"
#include "server/options.h"

// Runs the engine on the calling thread. Returns after SIGINT or SIGTERM, once the replies under way are sent. The
// caller must be catching interrupts.
bool serve(Listening *listening, Engine *engine, const ServerOptions *options);
