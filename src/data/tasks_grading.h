// What counts as a right reply to a problem.
#pragma once

#include "formats/json.h"

// If the solution has GSM8K's "#### 18", the reply's first such mark must give the same. If it is a bare number, so
// must the reply's mark, or failing that its last number. Otherwise the texts must be equal, after any calculator
// calls.
bool is_right_answer(const json_t *problem, Slice reply);

// Appends the prompt's imports, the reply's first fenced block or else all of it, and the test.
void program_of_reply(const json_t *problem, Slice reply, Text *program);
