// Decoding rules: what ends a reply, and what may add tokens to it besides the model. The engine applies them without
// knowing what any token means.
#pragma once

#include "base/text.h"

enum { UNUSED_TOKEN = -1 };
// One launch may sample several tokens for a sequence. The device stops it early at the pause token, since the host
// must act on that before the sequence goes on, and at the first few end tokens. After any other end token it samples
// on to the end of the launch, and the host drops the surplus.
enum { DEVICE_END_TOKENS = 2, STOP_TOKENS = DEVICE_END_TOKENS + 1 };

typedef struct {
    Ints
        end_tokens; // sampling one ends the reply, and it is not added. Put the likeliest first. The engine copies them

    // If not NULL, it is called after each sampled token is added. `tokens` is the prompt and the reply so far. After
    // `pause_token`, and only then, it may append to `forced` tokens that the reply must have next, such as a tool's
    // output. Returning false fails the engine's step.
    bool (*accept)(const void *state, const Ints *tokens, Ints *forced);
    const void *state;
    int32_t pause_token; // may be UNUSED_TOKEN
} DecodingRules;
