// Strings with an origin for each byte.
//
// Strings share buffers as Go's slices do. A string that ends where the used part of its buffer ends can grow in place,
// and no other string sees the new bytes. So a template that keeps adding to one string takes linear time and memory.
#include "jinja/str.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

typedef struct StrBuffer {
    char *bytes;      // [capacity]
    uint8_t *origins; // [capacity]
    size_t used, capacity;
} StrBuffer;

Str str_borrow(Slice text, Origin origin) { return (Str){.data = text.data, .size = text.size, .origin = origin}; }

Slice str_slice(Str text) { return (Slice){text.data ? text.data : "", text.size}; }

Str str_part(Str text, size_t start, size_t end) {
    if (start >= end) return (Str){0};
    text.data += start;
    text.size = end - start;
    return text;
}

static const uint8_t *origins_of(Str text) { return text.buffer->origins + (text.data - text.buffer->bytes); }

Origin str_origin(Str text, size_t at) { return text.buffer ? origins_of(text)[at] : text.origin; }

bool str_is(Str text, const char *word) { return slice_equal(str_slice(text), slice_of(word)); }

bool str_is_one_of(Str text, const char *words) {
    while (*words) {
        size_t size = strcspn(words, " ");
        if (slice_equal(str_slice(text), (Slice){words, size})) return true;
        words += size;
        if (*words) words++;
    }
    return false;
}

bool str_has_at(Str text, size_t at, Slice part) {
    if (at > text.size || part.size > text.size - at) return false;
    return slice_equal(str_slice(str_part(text, at, at + part.size)), part);
}

static void buffer_append(Interpreter *vm, StrBuffer *buffer, Str text) {
    if (!text.size) return;
    vm_step_bytes(vm, text.size);
    memcpy(buffer->bytes + buffer->used, text.data, text.size);
    if (text.buffer)
        memcpy(buffer->origins + buffer->used, origins_of(text), text.size);
    else
        memset(buffer->origins + buffer->used, text.origin, text.size);
    buffer->used += text.size;
}

static bool can_grow_in_place(Str text, size_t extra) {
    const StrBuffer *buffer = text.buffer;
    return buffer && text.data + text.size == buffer->bytes + buffer->used && extra <= buffer->capacity - buffer->used;
}

void str_append(Interpreter *vm, Str *text, Str tail) {
    enum { MIN_CAPACITY = 32 };
    if (!tail.size) return;
    size_t size = text->size + tail.size;
    if (!can_grow_in_place(*text, tail.size)) {
        StrBuffer *buffer = VM_NEW(vm, StrBuffer, 1);
        buffer->capacity = MAX(size + size / 2, MIN_CAPACITY);
        buffer->bytes = VM_NEW(vm, char, buffer->capacity);
        buffer->origins = VM_NEW(vm, uint8_t, buffer->capacity);
        buffer_append(vm, buffer, *text);
        *text = (Str){.data = buffer->bytes, .buffer = buffer};
    }
    buffer_append(vm, text->buffer, tail);
    text->size = size;
}

void str_append_untrusted(Interpreter *vm, Str *text, const char *tail) {
    str_append(vm, text, str_borrow(slice_of(tail), ORIGIN_UNTRUSTED));
}

void str_append_character(Interpreter *vm, Str *text, int32_t code_point, Origin origin) {
    uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(code_point, bytes);
    str_append(vm, text, str_borrow((Slice){(const char *)bytes, size}, origin));
}

void str_append_ascii(Interpreter *vm, Str *text, Origin origin, const char *format, ...) {
    char bytes[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(bytes, sizeof bytes, format, arguments);
    va_end(arguments);
    str_append(vm, text, str_borrow(slice_of(bytes), origin));
}

Str str_repeat(Interpreter *vm, Str text, int64_t times) {
    Str result = {0};
    for (int64_t i = 0; i < times && text.size; i++) str_append(vm, &result, text);
    return result;
}

Character str_character_at(Str text, size_t start) {
    int32_t code_point;
    ptrdiff_t size = utf8proc_iterate((const uint8_t *)text.data + start, (ptrdiff_t)(text.size - start), &code_point);
    return (Character){code_point, start, start + (size_t)size};
}

Character str_character_before(Str text, size_t end) {
    size_t start = end - 1;
    while (utf8_is_continuation(text.data[start])) start--;
    return str_character_at(text, start);
}

size_t str_length(Interpreter *vm, Str text) {
    vm_step_bytes(vm, text.size);
    size_t length;
    utf8_take(str_slice(text), SIZE_MAX, &length);
    return length;
}

bool is_python_space(int32_t code_point) {
    switch (code_point) {
    case 0x85:
    case 0xA0:
    case 0x1680:
    case 0x2028:
    case 0x2029:
    case 0x202F:
    case 0x205F:
    case 0x3000: return true;
    default:
        return (code_point >= '\t' && code_point <= '\r') || (code_point >= 0x1C && code_point <= ' ') ||
               (code_point >= 0x2000 && code_point <= 0x200A);
    }
}

size_t str_find(Interpreter *vm, Str text, size_t start, Str part) {
    Slice rest = str_slice(str_part(text, start, text.size));
    const char *found = memmem(rest.data, rest.size, str_slice(part).data, part.size);
    size_t skipped = found ? (size_t)(found - rest.data) : rest.size;
    vm_step_bytes(vm, skipped + part.size);
    return found ? start + skipped : STR_NOT_FOUND;
}
