// Evaluates expressions, by walking their tree.
#pragma once

#include "jinja/frame.h"

Object evaluate_expression(Interpreter *vm, Frame *frame, const Syntax *node);
bool evaluate_condition(Interpreter *vm, Frame *frame, const Syntax *node);
