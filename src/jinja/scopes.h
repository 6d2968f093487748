// Gives each variable of a parsed template its slot, and finds each filter and test.
#pragma once

#include "jinja/syntax.h"

void resolve_variables(Interpreter *vm, Syntax *root);
