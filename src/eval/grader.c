// Grades replies by a built-in rule, or by running the user's command once for each.
#include "eval/grader.h"

#include <math.h>
#include <stdatomic.h>

#include "data/problems.h"
#include "data/tasks_grading.h"
#include "eval/excerpt.h"
#include "os/shell.h"
#include "os/system.h"
#include "tokenizer/special_tokens.h"

enum { QUOTED_CHARACTERS = 80 }; // of a text in an error
enum { SPARE_TOKENS = 32 };

// ---- The built-in rules ----

typedef struct {
    const char *name;
    bool (*is_right)(const json_t *problem, Slice reply);
    bool wants_bare_answers; // only a reply that is little more than its answer can be right
    const char *needs;       // what an answer must be, if any text won't do
} Rule;

static const Rule RULES[] = {
    {"auto", is_right_answer, false, NULL},     {"exact", is_exact_answer, true, NULL},
    {"contains", contains_answer, false, NULL}, {"number", has_same_number, false, "have a number"},
    {"json", is_same_json, true, "be JSON"},
};

static const Rule *rule_of(Grader grader) {
    for (int i = 0; grader.rule && i < COUNT_OF(RULES); i++)
        if (!strcmp(grader.rule, RULES[i].name)) return &RULES[i];
    return &RULES[0];
}

bool choose_max_tokens(const json_t *problems, const Tokenizer *tokenizer, Grader grader, int64_t *max_tokens) {
    AUTO(ints_free) Ints ids = {0};
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(problems); i++) {
        ids.count = 0;
        if (!tokenizer_encode(tokenizer, problem_solution(json_array_get(problems, i)), &ids)) return false;
        longest = MAX(longest, ids.count);
    }
    // Twice the answer allows for other spacing. What a model writes before its answer, such as its reasoning or its
    // calls to the calculator, can be of any length.
    *max_tokens = 2 * (int64_t)longest + SPARE_TOKENS;
    ids.count = 0;
    if (!tokenizer_encode(tokenizer, slice_of("</think>"), &ids)) return false;
    bool may_reason = ids.count == 1 || tokenizer_special_named(tokenizer, "</think>") >= 0;
    bool may_calculate = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_PYTHON_END]) >= 0;
    bool wants_bare_answers = !grader.command && rule_of(grader)->wants_bare_answers;
    if (may_reason || may_calculate || !wants_bare_answers) *max_tokens = MAX(*max_tokens, USUAL_MAX_TOKENS);
    return true;
}

// If an answer is not right by its own rule, no reply to that problem could be.
static bool check_answers(const Rule *rule, const json_t *problems) {
    for (size_t i = 0; rule->needs && i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        if (rule->is_right(problem, problem_solution(problem))) continue;
        AUTO_FREE char *question = one_line_of(problem_question(problem), QUOTED_CHARACTERS);
        AUTO_FREE char *answer = one_line_of(problem_solution(problem), QUOTED_CHARACTERS);
        return fail("with --grader %s each answer must %s, but the answer to \"%s\" is: %s", rule->name, rule->needs,
                    question, answer);
    }
    return true;
}

bool grader_read_problems(Grader grader, const Strings *files, const DataReading *reading, uint64_t seed,
                          json_t *problems) {
    if (!own_problems_read(grader.command ? &OWN_PROMPTS : &OWN_PROBLEMS, files, reading, problems)) return false;
    problems_shuffle(problems, seed);
    if (grader.command || check_answers(rule_of(grader), problems)) return true;
    return files->count == 1 ? fail_in("%s", files->items[0]) : false;
}

// A model that reasons aloud is graded by what it says afterwards, unless the answer has the reasoning too.
static Slice after_reasoning(const json_t *problem, Slice reply) {
    static const char END[] = "</think>";
    Slice solution = problem_solution(problem);
    const char *end = memmem(reply.data, reply.size, END, strlen(END));
    if (!end || memmem(solution.data, solution.size, END, strlen(END))) return reply;
    const char *rest = end + strlen(END);
    return (Slice){rest, reply.size - (size_t)(rest - reply.data)};
}

// ---- The user's command ----

static char *request_of(const json_t *problem, Slice reply) {
    Slice answer = problem_solution(problem);
    AUTO_JSON json_t *request =
        json_pack("{s:o, s:s%}", "messages", messages_before_answer(problem), "reply", reply.data, reply.size);
    json_object_set_new(request, "answer", answer.size ? json_stringn(answer.data, answer.size) : json_null());
    json_t *record = json_object_get(problem, "record");
    if (record) json_object_set(request, "record", record);
    // In ASCII alone, it reads the same whatever the command's locale.
    AUTO_FREE char *dumped = json_dumps(request, JSON_ENSURE_ASCII);
    return format_string("%s\n", dumped);
}

static bool parse_mark(Slice printed, double *mark) {
    char *end;
    *mark = strtod(printed.data, &end);
    bool has_number = end != printed.data;
    end += strspn(end, " \t\r\n");
    if (has_number && end == printed.data + printed.size && isfinite((float)*mark)) return true;
    if (end == printed.data + printed.size && !has_number) return fail("it printed nothing, and must print a number");
    AUTO_FREE char *shown = one_line_of((Slice){printed.data, utf8_valid_prefix(printed)}, QUOTED_CHARACTERS);
    return fail("it must print one number and nothing else, and printed: %s", shown);
}

static bool run_command(Grader grader, MarkedReply *reply) {
    AUTO_FREE char *request = request_of(reply->problem, text_slice(&reply->reply));
    AUTO(text_free) Text printed = {0};
    double max_seconds = grader.max_seconds > 0 ? grader.max_seconds : GRADER_SECONDS;
    if (shell_filter(grader.command, slice_of(request), max_seconds, &printed) &&
        parse_mark(text_slice(&printed), &reply->mark))
        return true;
    AUTO_FREE char *question = one_line_of(problem_question(reply->problem), QUOTED_CHARACTERS);
    return fail_in("--grader-command, on a reply to \"%s\"", question);
}

typedef struct {
    Grader grader;
    MarkedReply *replies;
    atomic_bool has_failed;
    char *error; // the first; a copy, since a message belongs to the thread that failed
} Commands;

// A task for the thread pool. After a failure no more commands start, since each might hang for its whole time.
static void run_next_command(void *context, int64_t index, int worker) {
    (void)worker;
    Commands *commands = context;
    if (commands->has_failed || run_command(commands->grader, &commands->replies[index])) return;
    bool is_first = !atomic_exchange(&commands->has_failed, true);
    if (is_first) commands->error = format_string("%s", error_message());
}

bool grade_replies(Grader grader, Pool *pool, MarkedReply *replies, size_t count) {
    if (!grader.command) {
        for (size_t i = 0; i < count; i++) {
            Slice reply = after_reasoning(replies[i].problem, text_slice(&replies[i].reply));
            replies[i].mark = rule_of(grader)->is_right(replies[i].problem, reply) ? 1 : 0;
        }
        return true;
    }
    Commands commands = {.grader = grader, .replies = replies};
    pool_run(pool, (int64_t)count, run_next_command, &commands);
    AUTO_FREE char *error = commands.error;
    if (!error) return true;
    return interrupted() ? fail_interrupted() : fail("%s", error);
}
