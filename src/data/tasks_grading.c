// Grades replies. All text here is a Slice, as a reply or a solution may hold NULs.
#include "data/tasks_grading.h"

#include <ctype.h>

#include "data/tasks.h"
#include "tokenizer/special_tokens.h"

static const char ANSWER_MARK[] = "#### ";
static const char FENCE[] = "```";

// ---- Slices ----

static Slice skip(Slice text, size_t count) { return (Slice){text.data + count, text.size - count}; }

static bool has_prefix(Slice text, const char *prefix) {
    return text.size >= strlen(prefix) && !memcmp(text.data, prefix, strlen(prefix));
}

// The offset of the first `word` from `start`, or the text's size if there is none.
static size_t find(Slice text, size_t start, const char *word) {
    const char *found = memmem(text.data + start, text.size - start, word, strlen(word));
    return found ? (size_t)(found - text.data) : text.size;
}

// The byte at `index`, or 0 past the end.
static int byte_at(Slice text, size_t index) { return index < text.size ? (unsigned char)text.data[index] : 0; }

static Slice trimmed(Slice text) {
    while (isspace(byte_at(text, 0))) text = skip(text, 1);
    while (text.size && isspace(byte_at(text, text.size - 1))) text.size--;
    return text;
}

// ---- Answers ----

Slice problem_question(const json_t *problem) {
    const json_t *messages = problem_messages(problem);
    for (size_t end = json_array_size(messages); end > 0; end--) {
        const json_t *message = json_array_get(messages, end - 1);
        const json_t *content = json_member(message, "content");
        if (!strcmp(json_text(message, "role"), "user") && json_is_string(content)) return json_slice(content);
    }
    return slice_of("");
}

json_t *messages_before_answer(const json_t *problem) {
    json_t *messages = json_copy((json_t *)problem_messages(problem));
    json_array_remove(messages, json_array_size(messages) - 1);
    return messages;
}

static bool is_in_number(int byte) { return isdigit(byte) || byte == '.' || byte == ','; }

// Digits, points and commas after an optional minus, as GSM8K's own grader takes them. Its size is 0 if there are none.
static Slice leading_number(Slice text) {
    size_t begin = byte_at(text, 0) == '-' ? 1 : 0;
    size_t end = begin;
    while (is_in_number(byte_at(text, end))) end++;
    return (Slice){text.data, end > begin ? end : 0};
}

// The first number that follows an answer mark. Its size is 0 if there is none.
static Slice marked_number(Slice text) {
    for (size_t at = find(text, 0, ANSWER_MARK); at < text.size; at = find(text, at + 1, ANSWER_MARK)) {
        Slice number = leading_number(skip(text, at + strlen(ANSWER_MARK)));
        if (number.size) return number;
    }
    return slice_of("");
}

// Its size is 0 if the text has no number.
static Slice last_number(Slice text) {
    Slice last = slice_of("");
    size_t at = 0;
    while (at < text.size) {
        size_t first_digit = at;
        bool follows_word = at > 0 && isalnum(byte_at(text, at - 1)); // the minus in "10-5" is no sign
        if (byte_at(text, at) == '-' && !follows_word) first_digit++;
        if (byte_at(text, first_digit) == '.') first_digit++;
        if (isdigit(byte_at(text, first_digit))) {
            last = leading_number(skip(text, at));
            at += last.size;
        } else {
            at++;
        }
    }
    return last;
}

static char *without_commas(Slice number) {
    Text digits = {0};
    text_add(&digits, ""); // so that the result is a string even if nothing more is added
    for (size_t i = 0; i < number.size; i++)
        if (number.data[i] != ',') text_append(&digits, number.data + i, 1);
    return digits.items;
}

static Slice after_last_calculator_call(Slice reply) {
    const char *end = SPECIAL_TOKEN_NAMES[TOKEN_OUTPUT_END];
    for (size_t at = find(reply, 0, end); at < reply.size; at = find(reply, 0, end))
        reply = skip(reply, at + strlen(end));
    return reply;
}

static bool have_same_digits(Slice a, Slice b) {
    AUTO_FREE char *a_digits = without_commas(a);
    AUTO_FREE char *b_digits = without_commas(b);
    return !strcmp(a_digits, b_digits);
}

static double value_of(Slice number) {
    AUTO_FREE char *digits = without_commas(number);
    return strtod(digits, NULL);
}

static Slice final_number(Slice text) {
    Slice marked = marked_number(text);
    return marked.size ? marked : last_number(text);
}

bool has_same_number(const json_t *problem, Slice reply) {
    Slice wanted = final_number(problem_solution(problem));
    Slice given = final_number(reply);
    return wanted.size && given.size && value_of(wanted) == value_of(given);
}

bool is_exact_answer(const json_t *problem, Slice reply) {
    return slice_equal(trimmed(problem_solution(problem)), trimmed(after_last_calculator_call(reply)));
}

bool contains_answer(const json_t *problem, Slice reply) {
    Slice solution = trimmed(problem_solution(problem));
    return memmem(reply.data, reply.size, solution.data, solution.size) != NULL;
}

bool is_right_answer(const json_t *problem, Slice reply) {
    Slice solution = problem_solution(problem);
    Slice marked = marked_number(solution);
    Slice given = marked_number(reply);
    if (marked.size) return given.size && have_same_digits(marked, given);
    bool is_bare_number = slice_equal(last_number(solution), trimmed(solution));
    return is_bare_number ? has_same_number(problem, reply) : is_exact_answer(problem, reply);
}

// ---- JSON ----

// The reply's first fenced block, or else all of it. A block opens with a fence that nothing but `language` follows
// on its line, and closes with a fence that starts a line.
static Slice code_of(Slice reply, const char *language) {
    for (size_t at = find(reply, 0, FENCE); at < reply.size; at = find(reply, at + 1, FENCE)) {
        size_t line_end = at + strlen(FENCE);
        if (has_prefix(skip(reply, line_end), language)) line_end += strlen(language);
        while (isspace(byte_at(reply, line_end)) && byte_at(reply, line_end) != '\n') line_end++;
        if (byte_at(reply, line_end) != '\n') continue;
        size_t end = find(reply, line_end + 1, "\n```");
        if (end < reply.size) return trimmed((Slice){reply.data + line_end, end - line_end});
    }
    return trimmed(reply);
}

// json_equal, except that 1 and 1.0 are the same number.
static bool have_same_value(json_t *a, json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    if (json_is_array(a) && json_is_array(b)) {
        for (size_t i = 0; i < json_array_size(a); i++)
            if (!have_same_value(json_array_get(a, i), json_array_get(b, i))) return false;
        return json_array_size(a) == json_array_size(b);
    }
    if (json_is_object(a) && json_is_object(b)) {
        for (void *member = json_object_iter(a); member; member = json_object_iter_next(a, member))
            if (!have_same_value(json_object_iter_value(member), json_object_get(b, json_object_iter_key(member))))
                return false;
        return json_object_size(a) == json_object_size(b);
    }
    return json_equal(a, b);
}

static json_t *json_in(Slice text) { // NULL if there is none
    json_error_t ignored = {0};
    return json_parse(code_of(text, "json"), JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &ignored);
}

bool is_same_json(const json_t *problem, Slice reply) {
    AUTO_JSON json_t *wanted = json_in(problem_solution(problem));
    AUTO_JSON json_t *given = json_in(reply);
    return have_same_value(wanted, given);
}

// ---- Programs ----

// Appends the imports that come before the first line of other code.
static void add_imports(Slice code, Text *out) {
    for (size_t begin = 0; begin < code.size;) {
        size_t end = find(code, begin, "\n");
        Slice line = trimmed((Slice){code.data + begin, end - begin});
        Slice from_line = skip(code, (size_t)(line.data - code.data));
        if (line.size && (has_prefix(from_line, "import ") || has_prefix(from_line, "from "))) {
            text_append(out, line.data, line.size);
            text_add(out, "\n");
        } else if (line.size && line.data[0] != '#') {
            break;
        }
        begin = end + 1;
    }
}

void program_of_reply(const json_t *problem, Slice reply, Text *program) {
    const json_t *question = json_array_get(problem_messages(problem), 0);
    Slice prompt = json_slice(json_member(question, "content"));
    Slice code = code_of(reply, "python");
    Slice test = json_slice(json_member(problem, "test"));
    add_imports(prompt, program);
    text_add(program, "\n");
    text_append(program, code.data, code.size);
    text_add(program, "\n\n");
    text_append(program, test.data, test.size);
}
