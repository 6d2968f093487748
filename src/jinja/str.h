// Strings that know the origin of each byte. They are valid UTF-8, may hold NULs, and are passed by value.
#pragma once

#include "jinja/interpreter.h"

typedef enum { ORIGIN_UNTRUSTED, ORIGIN_TRUSTED } Origin;

// {0} is the empty string.
typedef struct {
    const char *data;
    size_t size;
    struct StrBuffer *buffer; // holds the bytes and their origins; NULL if the bytes are borrowed
    Origin origin;            // of all the bytes, if they are borrowed
} Str;

Str str_borrow(Slice text, Origin origin); // the text must outlive the string
Slice str_slice(Str text);
Str str_part(Str text, size_t start, size_t end); // in bytes, without copying
Origin str_origin(Str text, size_t at);
bool str_is(Str text, const char *word);
bool str_is_one_of(Str text, const char *words); // the words have single spaces between them
bool str_has_at(Str text, size_t at, Slice part);

// These change only `*text`: copies made of it earlier keep their value.
void str_append(Interpreter *vm, Str *text, Str tail);
void str_append_untrusted(Interpreter *vm, Str *text, const char *tail);
void str_append_character(Interpreter *vm, Str *text, int32_t code_point, Origin origin);
void str_append_ascii(Interpreter *vm, Str *text, Origin origin, const char *format, ...) PRINTF_LIKE(4); // a few bytes
Str str_repeat(Interpreter *vm, Str text, int64_t times);

// Python counts characters (code points), and not bytes.
typedef struct {
    int32_t code_point;
    size_t start, end; // in bytes
} Character;
Character str_character_at(Str text, size_t start);
Character str_character_before(Str text, size_t end);
size_t str_length(Interpreter *vm, Str text);
bool is_python_space(int32_t code_point); // str.isspace

#define STR_NOT_FOUND SIZE_MAX
size_t str_find(Interpreter *vm, Str text, size_t start, Str part); // in bytes
