// Tries every stop string at every position. That is cheap, as only a stop string's length of text is ever held.
#include "server/stops.h"

typedef enum {
    MATCH_NONE,
    MATCH_PARTIAL, // the text ends in the middle of a stop string
    MATCH_WHOLE,
} StopMatch;

// Whether `text` starts with any of the stop strings.
static StopMatch match_at_start(const StopFilter *filter, Slice text) {
    StopMatch match = MATCH_NONE;
    for (size_t i = 0; i < filter->count; i++) {
        Slice stop = filter->stops[i];
        if (memcmp(text.data, stop.data, MIN(stop.size, text.size)) != 0) continue;
        if (stop.size <= text.size) return MATCH_WHOLE;
        match = MATCH_PARTIAL;
    }
    return match;
}

bool stop_filter_add(StopFilter *filter, Slice text, Text *out) {
    text_append(&filter->held, text.data, text.size);
    Slice held = text_slice(&filter->held);
    size_t safe_size = held.size; // no stop string can begin in this much of it
    for (size_t at = 0; at < held.size; at++) {
        StopMatch match = match_at_start(filter, (Slice){held.data + at, held.size - at});
        if (match == MATCH_PARTIAL) safe_size = MIN(safe_size, at);
        if (match == MATCH_WHOLE) {
            text_append(out, held.data, at);
            text_free(&filter->held);
            return true;
        }
    }
    text_append(out, held.data, safe_size);
    text_remove_front(&filter->held, safe_size);
    return false;
}

void stop_filter_finish(StopFilter *filter, Text *out) {
    text_append(out, text_slice(&filter->held).data, filter->held.count);
    text_free(&filter->held);
}
