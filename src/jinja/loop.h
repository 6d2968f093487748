// The variable `loop` of a for loop. It reads ahead only when asked for something like loop.last, as Jinja's does.
#pragma once

#include "jinja/iterator.h"

typedef struct Loop Loop;

Object loop_object(Interpreter *vm, Iterator *items);
bool loop_advance(Interpreter *vm, Loop *loop, Object *item); // false at the end
Object loop_attribute(Interpreter *vm, Loop *loop, Str name);
