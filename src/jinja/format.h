// The plain cases of Python's formatting. A width, a precision or a conversion is refused.
#pragma once

#include "jinja/call.h"

Str format_with_percent(Interpreter *vm, Str format, List arguments);  // format % arguments: %s, %d and %%
Str format_with_braces(Interpreter *vm, Str format, const Call *call); // format.format(...): {}, {0} and {name}
Str format_date(Interpreter *vm, Str format, const struct tm *date);   // date.strftime(format), in English
