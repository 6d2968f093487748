// The formats of OpenAI's responses.
#pragma once

#include "server/completion.h"

extern const OutputFormat CHOICES_FORMAT; // choices.c: /v1/chat/completions and /v1/completions
extern const OutputFormat ITEMS_FORMAT;   // items.c: /v1/responses
