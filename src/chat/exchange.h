// The parts of a record that has one exchange, a prompt with its reply, in fields of text (Alpaca, GSM8K, a table).
#pragma once

#include "chat/record_fields.h"

// The names that data sets give to each thing, in order of preference. Each list ends with NULL.
extern const char *const QUESTION_KEYS[];
extern const char *const INPUT_KEYS[]; // what a question is about
extern const char *const CHOICES_KEYS[];

// A new string: text as it is, and a number, a truth value or an object as JSON writes it. NULL for a list.
json_t *value_as_text(const json_t *value);

// Takes every field that is part of the prompt, and joins them as paragraphs. `prompt` gets a new string.
bool take_prompt_text(RecordFields *fields, json_t **prompt);

// Adds earlier exchanges, which are [question, reply] pairs. `history` may be NULL.
bool add_history(json_t *messages, const json_t *history);

// GSM8K's answers end with "#### 18", and write each use of the calculator as <<expression=output>>.
bool is_gsm8k_answer(Slice answer);
json_t *gsm8k_parts(Slice answer); // a new list of a reply's parts
