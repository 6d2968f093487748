// Jinja's tests: what follows `is`, as in `x is defined`.
#pragma once

#include "jinja/call.h"

const Builtin *require_test(Interpreter *vm, Str name); // fails if we have none of that name
