// What a person types: a line, a paste, or a block of lines between """ and """.
#pragma once

#include "base/text.h"

#define BLOCK_QUOTES "\"\"\""

Slice without_outer_space(Slice text);
bool opens_block(const char *text); // and does not close it

// The text without a block's quotes, or the space around it. The first of several lines keeps its indentation, which
// matters in code.
Slice typed_message(Slice typed);
