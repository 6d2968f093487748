// Jinja's filters: what follows `|`, as in `x | trim`.
#pragma once

#include "jinja/call.h"

const Builtin *require_filter(Interpreter *vm, Str name); // fails if we have none of that name
