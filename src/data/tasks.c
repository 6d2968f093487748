#include "data/tasks.h"

#include "base/python_random.h"
#include "chat/conversation_json.h"
#include "chat/messages.h"
#include "formats/records.h"
#include "os/memory_info.h"

static bool has_texts(const json_t *record, const char *const *names) {
    for (; *names; names++)
        if (!json_is_string(json_member(record, *names))) return fail("the record has no text in \"%s\"", *names);
    return true;
}

// A string may hold NULs, so it is copied by its length.
static void append_string(Text *text, const json_t *string) {
    text_append(text, json_string_value(string), json_string_length(string));
}

static json_t *exchange(Slice question, Slice reply) {
    return json_pack("{s:[{s:s, s:s%}, {s:s, s:s%}]}", "messages", "role", "user", "content", question.data,
                     question.size, "role", "assistant", "content", reply.data, reply.size);
}

// The letter comes after its choice, with no space, so that it is the same token as the reply.
static json_t *multiple_choice(const json_t *record, json_t *letters, const json_t *choices, Slice right) {
    if (!has_texts(record, (const char *[]){"question", NULL})) return NULL;
    if (json_array_size(choices) != json_array_size(letters))
        return fail_null("the record has %zu choices for %zu letters", json_array_size(choices),
                         json_array_size(letters));
    AUTO(text_free) Text question = {0};
    bool is_offered = false;
    text_add(&question, "Multiple Choice question: ");
    append_string(&question, json_member(record, "question"));
    text_add(&question, "\n");
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const json_t *letter = json_array_get(letters, i);
        const json_t *choice = json_array_get(choices, i);
        if (!json_is_string(choice) || !json_string_length(letter))
            return fail_null("choice %zu has no text or no letter", i + 1);
        if (slice_equal(json_slice(letter), right)) is_offered = true;
        text_add(&question, "- ");
        append_string(&question, choice);
        text_add(&question, "=");
        append_string(&question, letter);
        text_add(&question, "\n");
    }
    if (!is_offered) return fail_null("the record's answer is none of its choices");
    text_add(&question, "\nRespond only with the letter of the correct answer.");
    json_t *problem = exchange(text_slice(&question), right);
    json_object_set(problem, "letters", letters);
    return problem;
}

static json_t *mmlu_problem(const json_t *record) {
    AUTO_JSON json_t *letters = json_pack("[ssss]", "A", "B", "C", "D");
    const json_t *answer = json_member(record, "answer"), *right = NULL;
    for (size_t i = 0; i < json_array_size(letters); i++)
        if (json_is_number(answer) && json_number_value(answer) == (double)i) right = json_array_get(letters, i);
    return multiple_choice(record, letters, json_member(record, "choices"), json_slice(right));
}

static json_t *arc_problem(const json_t *record) {
    const json_t *choices = json_member(record, "choices");
    return multiple_choice(record, json_member(choices, "label"), json_member(choices, "text"),
                           json_slice(json_member(record, "answerKey")));
}

static json_t *human_eval_problem(const json_t *record) {
    if (!has_texts(record, HUMAN_EVAL.columns)) return NULL;
    const json_t *prompt = json_member(record, "prompt");
    AUTO(text_free) Text solution = {0};
    append_string(&solution, prompt);
    text_add(&solution, "\n");
    append_string(&solution, json_member(record, "canonical_solution"));
    AUTO(text_free) Text test = {0};
    append_string(&test, json_member(record, "test"));
    text_printf(&test, "\ncheck(%s)", json_text(record, "entry_point"));
    json_t *problem = exchange(json_slice(prompt), text_slice(&solution));
    json_object_set_new(problem, "test", json_stringn(test.items, test.count));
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
    if (!problem || !check_messages(problem_messages(problem))) return NULL;
    Slice solution = problem_solution(problem);
    if (strspn(solution.data, " \t\r\n") == solution.size)
        return fail_null("the conversation does not end with an assistant's answer to grade replies by");
    return json_incref(problem);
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

Slice problem_solution(const json_t *problem) {
    const json_t *reply = last_of(problem_messages(problem)), *content = json_member(reply, "content");
    if (strcmp(json_text(reply, "role"), "assistant") != 0) return slice_of("");
    const json_t *text = json_is_array(content) ? json_member(last_of(content), "text") : content;
    return json_is_string(text) ? json_slice(text) : slice_of("");
}
