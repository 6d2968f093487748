// Tries every stop string at every position. That is cheap, as only a stop string's length of text is ever held.
#include "server/stops.h"

#include "chat/marks.h"

// Whether `text` starts with any of the stop strings.
static MarkMatch match_at_start(const StopFilter *filter, Slice text) {
    MarkMatch best = MARK_ABSENT;
    for (size_t i = 0; i < filter->count && best != MARK_WHOLE; i++) {
        MarkMatch match = match_mark(text, filter->stops[i]);
        if (match != MARK_ABSENT) best = match;
    }
    return best;
}

bool stop_filter_add(StopFilter *filter, Slice text, Text *out) {
    text_append(&filter->held, text.data, text.size);
    Slice held = text_slice(&filter->held);
    size_t safe_size = held.size; // no stop string can begin in this much of it
    for (size_t at = 0; at < held.size; at++) {
        MarkMatch match = match_at_start(filter, slice_from(held, at));
        if (match == MARK_PARTIAL) safe_size = MIN(safe_size, at);
        if (match == MARK_WHOLE) {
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
