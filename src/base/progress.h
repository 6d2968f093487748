// Messages and the progress line, both on standard error.
#pragma once

#include <stdint.h>

#include "base/error.h"

void note(const char *format, ...) PRINTF_LIKE(1); // one line; safe from any thread

// On a terminal one line is redrawn in place. Elsewhere a plain line is printed now and then, and at the end.
typedef struct {
    int64_t first, total; // in any unit; a total of 0 means unknown
    double started, shown;
} Progress;

Progress progress_start(int64_t first, int64_t total);
void progress_show(Progress *progress, int64_t done, const char *format, ...) PRINTF_LIKE(3); // adds the time left
