// Numbers that behave as Python's do, for the calculator: an int is exact at any size, and a float is a double.
#pragma once

#include <gmp.h>

#include "base/text.h"

typedef struct {
    bool is_float;
    double real;   // if it is a float
    mpz_t integer; // if it is not
} Number;

Number number_zero(void); // clear it afterwards
void number_clear(Number *number);

typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE } Operator;

// Sets `a` to `a op b`, and may turn `b` into a float. Returns false, with no error, where Python would raise one.
bool number_apply(Operator op, Number *a, Number *b);
void number_negate(Number *number);

void number_print(const Number *number, Text *out); // as Python's str does, but a whole float has no ".0"
