// The methods of Python's strings. Some filters do the same work, and share the functions below.
#pragma once

#include "jinja/call.h"

Object str_attribute(Interpreter *vm, Object string, Str name); // a method, or undefined

typedef enum { STRIP_LEFT, STRIP_RIGHT, STRIP_BOTH } StripSides;
Str str_strip(Interpreter *vm, Str text, Object characters, StripSides sides); // whitespace if `characters` is none
Str str_replace(Interpreter *vm, Str text, Str old, Str replacement, int64_t limit); // all if the limit is below 0
List str_split_lines(Interpreter *vm, Str text);
