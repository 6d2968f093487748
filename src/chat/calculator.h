// The calculator that a model may call. Upstream hands the expression to Python's eval. Here a small parser gives the
// same answers, and nothing is executed.
#pragma once

#include "base/text.h"

// Drops commas, then takes arithmetic over 0-9 + - * / // . ( ) or 'text'.count('x'). Appends the result as Python
// prints it, except that a whole number has no ".0". Returns false, with no error, if there is no result.
bool calculate(Slice expression, Text *result);
