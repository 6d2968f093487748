// Numbers to and from text, as Python reads and writes them, whatever the process's locale.
#pragma once

#include "jinja/object.h"

size_t count_digits(Str text, size_t start); // of the run of ASCII digits there

// The text must be a decimal number.
Object int_from_text(Interpreter *vm, Str text);
Object float_from_text(Interpreter *vm, Str text);
Object number_from_text(Interpreter *vm, Str text); // an integer or a float; none if Python's float() rejects the text

void append_number(Interpreter *vm, Str *out, Object number); // an integer or a float

_Noreturn void fail_large_integer(Interpreter *vm); // Python's integers have no bounds, and ours have 64 bits
