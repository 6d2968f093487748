// Reads binary data without ever passing its end. After an overrun `broken` is set and reads give zeros.
#pragma once

#include "base/text.h"

typedef struct {
    const char *at, *end;
    bool broken;
} Cursor;

static inline Cursor cursor_over(Slice bytes) { return (Cursor){bytes.data, bytes.data + bytes.size, false}; }
static inline size_t cursor_left(const Cursor *cursor) { return (size_t)(cursor->end - cursor->at); }

static inline Slice cursor_take(Cursor *cursor, uint64_t size) {
    if (size > cursor_left(cursor)) cursor->broken = true;
    if (cursor->broken) return (Slice){"", 0};
    cursor->at += size;
    return (Slice){cursor->at - size, size};
}

static inline uint64_t cursor_integer(Cursor *cursor, size_t size) { // little-endian, up to 8 bytes
    Slice bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    for (size_t i = bytes.size; i--;) value = value << 8 | (unsigned char)bytes.data[i];
    return value;
}

static inline uint64_t cursor_varint(Cursor *cursor) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_integer(cursor, 1);
        value |= (byte & 127) << shift;
        if (byte < 128) return value;
    }
    cursor->broken = true;
    return 0;
}

static inline int64_t cursor_zigzag(Cursor *cursor) {
    uint64_t value = cursor_varint(cursor);
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}
