// Looking for a mark, such as </think>, in text that arrives a piece at a time.
#pragma once

#include "base/text.h"

typedef enum {
    MARK_ABSENT,
    MARK_PARTIAL, // the text ends before the mark does, and the next piece will tell
    MARK_WHOLE,
} MarkMatch;

static inline MarkMatch match_mark(Slice text, Slice mark) { // at the start of the text
    if (memcmp(text.data, mark.data, MIN(mark.size, text.size)) != 0) return MARK_ABSENT;
    return mark.size <= text.size ? MARK_WHOLE : MARK_PARTIAL;
}

static inline Slice slice_from(Slice text, size_t start) { return (Slice){text.data + start, text.size - start}; }

static inline bool is_white_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

static inline Slice trim_start(Slice text) {
    while (text.size && is_white_space(text.data[0])) text = slice_from(text, 1);
    return text;
}

static inline Slice trim_end(Slice text) {
    while (text.size && is_white_space(text.data[text.size - 1])) text.size--;
    return text;
}

// Drops from `held` all that comes before `rest`, which is an ending of it.
static inline void keep_only(Text *held, Slice rest) { text_remove_front(held, held->count - rest.size); }
