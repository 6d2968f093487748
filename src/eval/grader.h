// A grader gives a reply to one of the user's problems a mark, where higher is better. The built-in rules
// (data/tasks_grading.h) give 1 for a right reply and 0 for a wrong one. A command of the user's may give any number.
#pragma once

#include "data/reading.h"
#include "data/tasks.h"
#include "os/pool.h"
#include "tokenizer/tokenizer.h"

#define GRADER_RULES "auto|exact|contains|number|json"

// {0} is the rule "auto".
typedef struct {
    const char *rule;    // one of GRADER_RULES, or NULL
    const char *command; // for the shell, or NULL. It reads a line of JSON about one reply, and prints its mark
    double max_seconds;  // for each run of the command; 0 for the default
} Grader;

enum { GRADER_SECONDS = 60 };

// Reads the problems into an empty array, and shuffles them. A rule needs each to have an answer that it can grade by;
// a command doesn't.
bool grader_read_problems(Grader grader, const Strings *files, const DataReading *reading, uint64_t seed,
                          json_t *problems);

enum { USUAL_MAX_TOKENS = 512 }; // in a reply that is evaluated
// A limit on the tokens of a reply, with room for the longest of these problems' answers.
bool choose_max_tokens(const json_t *problems, const Tokenizer *tokenizer, Grader grader, int64_t *max_tokens);

typedef struct {
    const json_t *problem;
    Text reply; // UTF-8
    double mark;
} MarkedReply;

// Sets each reply's mark. Commands run several at a time, on the pool's threads.
bool grade_replies(Grader grader, Pool *pool, MarkedReply *replies, size_t count);
