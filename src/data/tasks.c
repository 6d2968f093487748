#include "data/tasks.h"

#include "base/python_random.h"
#include "chat/conversation.h"
#include "chat/messages.h"
#include "formats/records.h"
#include "os/memory_info.h"

static bool has_texts(const json_t *record, const char *const *names) {
    for (; *names; names++)
        if (!json_is_string(json_member(record, *names))) return fail("the record has no text in \"%s\"", *names);
    return true;
}

static json_t *exchange(const char *question, const char *reply) {
    return json_pack("{s:[{s:s, s:s}, {s:s, s:s}]}", "messages", "role", "user", "content", question, "role",
                     "assistant", "content", reply);
}

// The letter comes after its choice, with no space, so that it is the same token as the reply.
static json_t *multiple_choice(const json_t *record, json_t *letters, const json_t *choices, const char *right) {
    if (!has_texts(record, (const char *[]){"question", NULL})) return NULL;
    if (json_array_size(choices) != json_array_size(letters))
        return fail_null("the record has %zu choices for %zu letters", json_array_size(choices),
                         json_array_size(letters));
    AUTO(text_free) Text question = {0};
    bool is_offered = false;
    text_printf(&question, "Multiple Choice question: %s\n", json_text(record, "question"));
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const char *letter = json_string_value(json_array_get(letters, i));
        const char *choice = json_string_value(json_array_get(choices, i));
        if (!choice || !letter || !*letter) return fail_null("choice %zu has no text or no letter", i + 1);
        is_offered |= right && !strcmp(letter, right);
        text_printf(&question, "- %s=%s\n", choice, letter);
    }
    if (!is_offered) return fail_null("the record's answer is none of its choices");
    text_add(&question, "\nRespond only with the letter of the correct answer.");
    json_t *problem = exchange(question.items, right);
    json_object_set(problem, "letters", letters);
    return problem;
}

static json_t *mmlu_problem(const json_t *record) {
    AUTO_JSON json_t *letters = json_pack("[ssss]", "A", "B", "C", "D");
    const json_t *answer = json_member(record, "answer"), *right = NULL;
    for (size_t i = 0; i < json_array_size(letters); i++)
        if (json_is_number(answer) && json_number_value(answer) == (double)i) right = json_array_get(letters, i);
    return multiple_choice(record, letters, json_member(record, "choices"), json_string_value(right));
}

static json_t *arc_problem(const json_t *record) {
    const json_t *choices = json_member(record, "choices");
    return multiple_choice(record, json_member(choices, "label"), json_member(choices, "text"),
                           json_text(record, "answerKey"));
}

static json_t *human_eval_problem(const json_t *record) {
    if (!has_texts(record, HUMAN_EVAL.columns)) return NULL;
    const char *prompt = json_text(record, "prompt");
    AUTO_FREE char *solution = format_string("%s\n%s", prompt, json_text(record, "canonical_solution"));
    json_t *problem = exchange(prompt, solution);
    json_object_set_new(problem, "test",
                        json_sprintf("%s\ncheck(%s)", json_text(record, "test"), json_text(record, "entry_point")));
    return problem;
}

static json_t *conversation_problem(const json_t *record) {
    json_t *messages = messages_of_record(record);
    return messages ? json_pack("{s:o}", "messages", messages) : NULL;
}

// People write {"answer": 42} as readily as {"answer": "42"}.
static json_t *with_numbers_spelled(const json_t *record) {
    json_t *copy = json_copy((json_t *)record);
    for (void *at = json_object_iter(copy); at; at = json_object_iter_next(copy, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_number(value)) json_object_iter_set_new(copy, at, json_sprintf("%.15g", json_number_value(value)));
    }
    return copy;
}

static json_t *solved_problem(const json_t *record) {
    AUTO_JSON json_t *spelled = with_numbers_spelled(record);
    AUTO_JSON json_t *problem = conversation_problem(spelled);
    if (!problem || !check_conversation(problem_messages(problem))) return NULL;
    const char *solution = problem_solution(problem);
    return solution[strspn(solution, " \t\r\n")]
               ? json_incref(problem)
               : fail_null("the conversation does not end with an assistant's answer to grade replies by");
}

static const char *const MMLU_COLUMNS[] = {"question", "choices", "answer", NULL};
static const char *const ARC_COLUMNS[] = {"question", "choices", "answerKey", NULL};
static const char *const HUMAN_EVAL_COLUMNS[] = {"prompt", "canonical_solution", "test", "entry_point", NULL};

const ChatTask SMOLTALK = {
    "SmolTalk", "HuggingFaceTB/smol-smoltalk", "default", CONVERSATION_COLUMNS, conversation_problem, BY_ANSWER, 0};
const ChatTask MMLU = {"MMLU", "cais/mmlu", "all", MMLU_COLUMNS, mmlu_problem, BY_LETTER, 0.25};
const ChatTask ARC_EASY = {"ARC-Easy", "allenai/ai2_arc", "ARC-Easy", ARC_COLUMNS, arc_problem, BY_LETTER, 0.25};
const ChatTask ARC_CHALLENGE = {
    "ARC-Challenge", "allenai/ai2_arc", "ARC-Challenge", ARC_COLUMNS, arc_problem, BY_LETTER, 0.25};
const ChatTask GSM8K = {"GSM8K", "openai/gsm8k", "main", CONVERSATION_COLUMNS, solved_problem, BY_ANSWER, 0};
const ChatTask HUMAN_EVAL = {
    "HumanEval", "openai/openai_humaneval", "openai_humaneval", HUMAN_EVAL_COLUMNS, human_eval_problem, BY_TEST, 0};
const ChatTask OWN_CONVERSATIONS = {.columns = CONVERSATION_COLUMNS, .problem_of = conversation_problem};
const ChatTask OWN_PROBLEMS = {"Custom", NULL, NULL, CONVERSATION_COLUMNS, solved_problem, BY_ANSWER, 0};

static bool read_file(const ChatTask *task, const char *path, json_t *problems, MemoryBudget *memory) {
    Records *records = records_open(path, task->columns);
    json_t *record = NULL;
    bool ok = records && records_next(records, &record) && (record || fail("%s holds no problems", path));
    while (ok && record) {
        json_t *problem = task->problem_of(record);
        if (problem) json_array_append_new(problems, problem);
        ok = ((problem && budget_take(memory, json_footprint(problem))) || records_blame(records)) &&
             records_next(records, &record);
    }
    records_close(records);
    return ok;
}

bool problems_read(const ChatTask *task, const Strings *files, uint64_t seed, json_t *problems) {
    AUTO_JSON json_t *in_order = json_array();
    MemoryBudget memory = {.what = "holding the problems so far"};
    for (size_t i = 0; i < files->count; i++)
        if (!read_file(task, files->items[i], in_order, &memory)) return false;
    AUTO_FREE int32_t *order = numpy_permutation(seed, json_array_size(in_order));
    for (size_t i = 0; i < json_array_size(in_order); i++)
        json_array_append(problems, json_array_get(in_order, order[i]));
    return true;
}

static const json_t *last_of(const json_t *array) { return json_array_get(array, json_array_size(array) - 1); }

const char *problem_solution(const json_t *problem) {
    const json_t *reply = last_of(problem_messages(problem)), *content = json_member(reply, "content");
    if (strcmp(json_text(reply, "role"), "assistant") != 0) return "";
    return json_is_array(content) ? json_text(last_of(content), "text") : json_text(reply, "content");
}
