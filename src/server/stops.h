// Stop strings, a request's "stop": the reply ends just before the first of them. Text arrives a token at a time, and a
// stop string may span tokens. So the filter holds back any ending that could still grow into one.
#pragma once

#include "base/text.h"

// Start from {.stops, .count}. No stop string may be empty.
typedef struct {
    const Slice *stops;
    size_t count;
    Text held; // text that may be the start of a stop string
} StopFilter;

// Takes more text, and appends to `out` what is now known to come before any stop string. Returns true if it met one.
bool stop_filter_add(StopFilter *filter, Slice text, Text *out);
// For when the text has ended: appends what was held back.
void stop_filter_finish(StopFilter *filter, Text *out);
