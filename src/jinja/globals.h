// The functions that every template can call.
#pragma once

#include "jinja/object.h"

Object global_named(Interpreter *vm, Str name); // undefined if there is none

void namespace_store(Interpreter *vm, Object namespace, Object name, Object value); // namespace.name = value
