// Python's str() of an object. The brackets, commas and quotes that it adds are untrusted.
#pragma once

#include "jinja/object.h"

Str object_to_str(Interpreter *vm, Object object);
