// Messages and the progress line, both on standard error.
#pragma once

#include <stdint.h>

#include "base/error.h"

void note(const char *format, ...) PRINTF_LIKE(1); // one line, with control characters shown as \x1b; for any thread

// A quantity for a note, to three digits. Unlike "%.3g", it gives a large one in full, and not as 1.55e+03.
typedef struct {
    char text[32];
} Figure;
Figure figure_of(double value);

// A note that is printed only if it is not cancelled within that time. `text` must outlive it.
typedef struct LateNote LateNote;
LateNote *late_note_start(int seconds, const char *text);
void late_note_cancel(LateNote *late); // frees it; NULL is allowed

// On a terminal one line is redrawn in place. Elsewhere a plain line is printed now and then, and at the end.
typedef struct {
    int64_t first, total; // in any unit; a total of 0 means unknown
    double started, shown;
} Progress;

Progress progress_start(int64_t first, int64_t total);
void progress_show(Progress *progress, int64_t done, const char *format, ...) PRINTF_LIKE(3); // adds the time left
