// Tasks: the data sets that chat models are fine-tuned and evaluated on.
//
// Each task has records of its own shape, and turns every record into a problem. A problem is a JSON object:
//     "messages"   a conversation, which ends with the right reply
//     "tools", "chat_template_kwargs"   optional, for a chat template
//     "rejected"   for a preference pair: the same conversation, with the worse reply
//     "letters"    for multiple choice: the label of each choice
//     "test"       for programming: Python to run after the reply's code
#pragma once

#include "data/columns.h"

enum { TASK_SEED = 42 }; // upstream shuffles each task's records with it

// How a model's reply to a problem is graded.
typedef enum {
    BY_LETTER, // the letter that the model finds likeliest must be the right one
    BY_ANSWER, // the reply must give the solution's answer: see is_right_answer
    BY_TEST,   // the reply's code must pass the problem's test
} Grading;

typedef struct {
    const char *name;
    Grading grading;
    // For one of upstream's tasks:
    const char *repo;                            // on the Hugging Face hub
    const char *subset;                          // of the repo
    const char *const *columns;                  // the members of a record that are read, with NULL after the last
    json_t *(*problem_of)(const json_t *record); // a new problem, or NULL and an error
    double chance;                               // the accuracy of random guessing
    // For a user's own files, whose records examples.c reads:
    RecordNeed need;
    bool (*complete)(json_t *problem); // adds to a problem what it may lack, or fails; may be NULL
} ChatTask;

extern const ChatTask SMOLTALK;                // general conversations, for training only
extern const ChatTask MMLU;                    // multiple choice, on 57 subjects
extern const ChatTask ARC_EASY, ARC_CHALLENGE; // multiple choice, on school science
extern const ChatTask GSM8K;                   // word problems in school arithmetic
extern const ChatTask HUMAN_EVAL;              // Python functions to write
extern const ChatTask OWN_CONVERSATIONS;       // a user's files, to train on
extern const ChatTask OWN_PROBLEMS;            // a user's files, to grade by: each must end with an answer
extern const ChatTask OWN_PROMPTS;             // the same, but an answer that is missing is ""
extern const ChatTask OWN_PAIRS;               // a user's files of chosen and rejected replies

static inline const json_t *problem_messages(const json_t *problem) { return json_object_get(problem, "messages"); }
// The right reply's text. Of a reply in parts, such as one with calculator calls, it is the last part's.
Slice problem_solution(const json_t *problem);
