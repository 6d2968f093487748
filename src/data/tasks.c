// Each task's way of turning a record into a problem. The wording of prompts is upstream's, since scores depend on it.
#include "data/tasks.h"

#include "chat/conversation_json.h"
#include "chat/messages.h"
#include "chat/turns.h"

// ---- From a record to a problem ----

static bool has_texts(const json_t *record, const char *const *names) {
    for (const char *const *name = names; *name; name++)
        if (!json_is_string(json_member(record, *name))) return fail("the record has no text in \"%s\"", *name);
    return true;
}

// A string may hold NULs, so it is copied by its length.
static void append_string(Text *text, const json_t *string) {
    text_append(text, json_string_value(string), json_string_length(string));
}

static json_t *new_message(const char *role, Slice content) {
    return json_pack("{s:s, s:s%}", "role", role, "content", content.data, content.size);
}

static json_t *one_turn_problem(Slice question, Slice reply) {
    return json_pack("{s:[o, o]}", "messages", new_message("user", question), new_message("assistant", reply));
}

// Each choice is a line such as "- Paris=B". The letter has no space before it, so that it is the same token as the
// reply "B", and not the token " B".
static json_t *multiple_choice(const json_t *record, json_t *letters, const json_t *choices, Slice right_letter) {
    if (!has_texts(record, (const char *[]){"question", NULL})) return NULL;
    if (json_array_size(choices) != json_array_size(letters))
        return fail_null("the record has %zu choices for %zu letters", json_array_size(choices),
                         json_array_size(letters));
    AUTO(text_free) Text question = {0};
    bool has_right_letter = false;
    text_add(&question, "Multiple Choice question: ");
    append_string(&question, json_member(record, "question"));
    text_add(&question, "\n");
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const json_t *letter = json_array_get(letters, i);
        const json_t *choice = json_array_get(choices, i);
        if (!json_is_string(choice) || !json_string_length(letter))
            return fail_null("choice %zu has no text or no letter", i + 1);
        if (slice_equal(json_slice(letter), right_letter)) has_right_letter = true;
        text_add(&question, "- ");
        append_string(&question, choice);
        text_add(&question, "=");
        append_string(&question, letter);
        text_add(&question, "\n");
    }
    if (!has_right_letter) return fail_null("the record's answer is none of its choices");
    text_add(&question, "\nRespond only with the letter of the correct answer.");
    json_t *problem = one_turn_problem(text_slice(&question), right_letter);
    json_object_set(problem, "letters", letters);
    return problem;
}

static json_t *mmlu_problem(const json_t *record) {
    AUTO_JSON json_t *letters = json_pack("[ssss]", "A", "B", "C", "D");
    const json_t *answer = json_member(record, "answer"); // the index of the right choice
    const json_t *right_letter = NULL;
    for (size_t i = 0; i < json_array_size(letters); i++)
        if (json_is_number(answer) && json_number_value(answer) == (double)i) right_letter = json_array_get(letters, i);
    return multiple_choice(record, letters, json_member(record, "choices"), json_slice(right_letter));
}

static json_t *arc_problem(const json_t *record) {
    const json_t *choices = json_member(record, "choices");
    return multiple_choice(record, json_member(choices, "label"), json_member(choices, "text"),
                           json_slice(json_member(record, "answerKey")));
}

// The prompt is a function's signature and docstring. The test defines check(), which is then called on the function.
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
    json_t *problem = one_turn_problem(json_slice(prompt), text_slice(&solution));
    json_object_set_new(problem, "test", json_stringn(test.items, test.count));
    return problem;
}

static json_t *conversation_problem(const json_t *record) {
    json_t *messages = messages_of_record(record);
    if (!messages) return NULL;
    return json_pack("{s:o}", "messages", messages);
}

static bool check_starts_with_question(const json_t *messages) {
    size_t first = strcmp(json_text(json_array_get(messages, 0), "role"), "system") == 0 ? 1 : 0;
    const char *role = json_text(json_array_get(messages, first), "role");
    if (strcmp(role, "user") != 0)
        return fail("message %zu: its role is \"%s\" where \"user\" must come", first + 1, role);
    return true;
}

// That a conversation starts with a question and ends with a solution.
static bool check_is_solved(json_t *problem) {
    if (!check_starts_with_question(problem_messages(problem))) return false;
    Slice solution = problem_solution(problem);
    bool is_blank = strspn(solution.data, " \t\r\n") == solution.size;
    if (is_blank) return fail("the conversation does not end with an assistant's answer to grade replies by");
    return true;
}

static json_t *solved_problem(const json_t *record) {
    AUTO_JSON json_t *problem = conversation_problem(record);
    if (!problem || !check_messages(problem_messages(problem)) || !check_is_solved(problem)) return NULL;
    return json_incref(problem);
}

static bool check_has_reply(json_t *problem) {
    const json_t *messages = problem_messages(problem);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (has_role(json_array_get(messages, i), "assistant")) return true;
    return fail("the conversation has no assistant's reply");
}

static bool add_missing_answer(json_t *problem) {
    json_t *messages = json_object_get(problem, "messages");
    if (!has_role(last_message(messages), "assistant")) add_message(messages, "assistant", json_string(""));
    return check_starts_with_question(messages);
}

// ---- The tasks ----

static const char *const MMLU_COLUMNS[] = {"question", "choices", "answer", NULL};
static const char *const ARC_COLUMNS[] = {"question", "choices", "answerKey", NULL};
static const char *const HUMAN_EVAL_COLUMNS[] = {"prompt", "canonical_solution", "test", "entry_point", NULL};

const ChatTask SMOLTALK = {
    .name = "SmolTalk",
    .repo = "HuggingFaceTB/smol-smoltalk",
    .subset = "default",
    .columns = CONVERSATION_COLUMNS,
    .problem_of = conversation_problem,
    .grading = BY_ANSWER,
};

const ChatTask MMLU = {
    .name = "MMLU",
    .repo = "cais/mmlu",
    .subset = "all",
    .columns = MMLU_COLUMNS,
    .problem_of = mmlu_problem,
    .grading = BY_LETTER,
    .chance = 0.25,
};

const ChatTask ARC_EASY = {
    .name = "ARC-Easy",
    .repo = "allenai/ai2_arc",
    .subset = "ARC-Easy",
    .columns = ARC_COLUMNS,
    .problem_of = arc_problem,
    .grading = BY_LETTER,
    .chance = 0.25,
};

const ChatTask ARC_CHALLENGE = {
    .name = "ARC-Challenge",
    .repo = "allenai/ai2_arc",
    .subset = "ARC-Challenge",
    .columns = ARC_COLUMNS,
    .problem_of = arc_problem,
    .grading = BY_LETTER,
    .chance = 0.25,
};

const ChatTask GSM8K = {
    .name = "GSM8K",
    .repo = "openai/gsm8k",
    .subset = "main",
    .columns = CONVERSATION_COLUMNS,
    .problem_of = solved_problem,
    .grading = BY_ANSWER,
};

const ChatTask HUMAN_EVAL = {
    .name = "HumanEval",
    .repo = "openai/openai_humaneval",
    .subset = "openai_humaneval",
    .columns = HUMAN_EVAL_COLUMNS,
    .problem_of = human_eval_problem,
    .grading = BY_TEST,
};

const ChatTask OWN_CONVERSATIONS = {.need = NEEDS_REPLY, .complete = check_has_reply};
const ChatTask OWN_PAIRS = {.need = NEEDS_PAIR};
const ChatTask OWN_PROBLEMS = {
    .name = "Custom", .grading = BY_ANSWER, .need = NEEDS_REPLY, .complete = check_is_solved};
const ChatTask OWN_PROMPTS = {
    .name = "Custom", .grading = BY_ANSWER, .need = NEEDS_PROMPT, .complete = add_missing_answer};

// ---- Solutions ----

static const json_t *last_of(const json_t *array) { return json_array_get(array, json_array_size(array) - 1); }

Slice problem_solution(const json_t *problem) {
    const json_t *reply = last_of(problem_messages(problem));
    if (strcmp(json_text(reply, "role"), "assistant") != 0) return slice_of("");
    const json_t *content = json_member(reply, "content");
    const json_t *text = json_is_array(content) ? json_member(last_of(content), "text") : content;
    return json_is_string(text) ? json_slice(text) : slice_of("");
}
