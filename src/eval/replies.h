// The replies that an evaluation graded, kept for people to read. Each is a JSON object:
//
//     "task", "problem", "sample"   where it belongs; the last two count from 1
//     "prompt"                      the user's last message
//     "messages"                    the whole conversation so far, if there is more to it than that
//     "reply", "answer", "mark"     the answer is null if the problem has none
//     "cut"                         whether it reached the limit on its tokens
#pragma once

#include "formats/json.h"

extern const char *const REPLY_COLUMNS[]; // for a table of them

// Those of the members that come from the problem and the reply.
json_t *graded_reply_new(const json_t *problem, Slice reply, double mark, bool was_cut);

// A reply is right if its mark is at least 1. These return a few, shortened: the wrong ones with the lowest marks, and
// the first right ones.
json_t *few_wrong_replies(const json_t *replies);
json_t *few_right_replies(const json_t *replies);

void note_wrong_replies(const json_t *replies); // a few, and how many there are
