// The HTTP server: OpenAI's routes, /health, /metrics and the chat page.
//
// Each connection has a thread, and one more thread runs the engine for them all. A request for a completion goes:
//
//     on its connection's thread   server.c      receives the headers and the body, in the time that connections.c
//     gives
//                                  routes.c      finds the route, and checks access (access.c)
//                                  request/      turns the JSON into prompts, settings and a grammar
//     on the engine's thread       service.c     submits the jobs, and steps the engine
//                                  choice.c      turns new tokens into reasoning, text and tool calls
//                                  output/       puts those into OpenAI's JSON, when completion.c says
//     on its connection's thread   routes.c      sends it
#pragma once

#include "engine/engine.h"
#include "server/listen.h"
#include "server/options.h"

// Runs the engine on the calling thread. Returns after SIGINT or SIGTERM, once the replies under way are sent. The
// caller must be catching interrupts.
bool serve(Listening *listening, Engine *engine, const ServerOptions *options);
