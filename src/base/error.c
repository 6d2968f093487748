#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_SIZE = 2048 };

static _Thread_local char message[MESSAGE_SIZE];
static _Thread_local ErrorKind current_kind;

void error_set(ErrorKind kind, const char *format, ...) {
    const char *cause = kind == ERROR_SYSTEM ? strerror(errno) : kind == ERROR_CONTEXT ? message : NULL;
    char text[MESSAGE_SIZE]; // the arguments may point into the current message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t used = strlen(text);
    if (cause && used + 3 < sizeof text)
        snprintf(text + used, sizeof text - used, ": %.*s", (int)(sizeof text - used - 3), cause);
    memcpy(message, text, sizeof message);
    if (kind != ERROR_CONTEXT) current_kind = kind;
}

const char *error_message(void) { return message; }

ErrorKind error_kind(void) { return current_kind; }
