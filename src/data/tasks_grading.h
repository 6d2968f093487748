// What counts as a right reply to a problem.
#pragma once

#include "formats/json.h"

Slice problem_question(const json_t *problem);         // the text of its last message from the user
json_t *messages_before_answer(const json_t *problem); // a new array

// The rule depends on the form of the problem's solution:
// - It has GSM8K's answer mark, as in "#### 18". The reply's first marked number must have the same digits.
// - It is a bare number. The reply's first marked number, or failing that its last number, must have the same value.
// - It is anything else. The reply, after its last calculator call, must be the same text.
bool is_right_answer(const json_t *problem, Slice reply);

// Rules that take every solution alike.
bool is_exact_answer(const json_t *problem, Slice reply); // the last of those three
bool contains_answer(const json_t *problem, Slice reply); // the reply has the solution's text somewhere
bool has_same_number(const json_t *problem, Slice reply); // of each: its first marked number, or else its last number
// The same value, whatever its spacing and the order of its keys. It may be in a fenced Markdown block.
bool is_same_json(const json_t *problem, Slice reply);

// Appends the Python program that tests a reply: the prompt's imports, the reply's code, and the problem's test. The
// code is the reply's first fenced Markdown block, or all of the reply if it has none.
void program_of_reply(const json_t *problem, Slice reply, Text *program);
