// The data sets that chat models are tuned and tested on, as conversations.
//
// A problem is a JSON object. Its "messages" end with the right reply. Multiple choice adds the "letters" of the
// choices, and programming the "test" to run after the reply's code.
#pragma once

#include "formats/json.h"

enum { TASK_SEED = 42 }; // of the order of a task's rows

typedef enum { BY_LETTER, BY_ANSWER, BY_TEST } Grading;

typedef struct {
    const char *name, *repo, *subset;
    const char *const *columns;
    json_t *(*problem_of)(const json_t *record); // a new one, or NULL and an error
    Grading grading;
    double chance; // the accuracy of guessing
} ChatTask;

extern const ChatTask SMOLTALK, MMLU, ARC_EASY, ARC_CHALLENGE, GSM8K, HUMAN_EVAL;
extern const ChatTask OWN_CONVERSATIONS, OWN_PROBLEMS; // from a user's files. Problems must end with an answer

// Appends the files' problems to the array `problems`, in the order of NumPy's permutation for that seed.
bool problems_read(const ChatTask *task, const Strings *files, uint64_t seed, json_t *problems);

static inline const json_t *problem_messages(const json_t *problem) { return json_object_get(problem, "messages"); }
Slice problem_solution(const json_t *problem); // the right reply, or of one in parts its last text
