// Puts a prompt together from its fields, and finds the calculator's calls in an answer of GSM8K's.
#include "chat/exchange.h"

#include "chat/turns.h"
#include "formats/text_stream.h"

const char *const QUESTION_KEYS[] = {"instruction", "prompt", "question", NULL};
const char *const INPUT_KEYS[] = {"input", "context", NULL};
const char *const CHOICES_KEYS[] = {"choices", "options", NULL};

enum { LETTER_COUNT = 26, REAL_DIGITS = 15 }; // with more digits, 0.1 would be 0.10000000000000001

json_t *value_as_text(const json_t *value) {
    if (json_is_string(value)) return json_incref((json_t *)value);
    if (json_is_real(value)) return json_sprintf("%.*g", REAL_DIGITS, json_real_value(value));
    if (!value || json_is_array(value)) return NULL;
    AUTO_FREE char *written = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS));
    return json_string(written);
}

// ---- The prompt ----

static void add_paragraph(Text *prompt, Slice paragraph) {
    if (prompt->count) text_add(prompt, "\n\n");
    text_append(prompt, paragraph.data, paragraph.size);
}

// A field that only repeats an earlier one is left out. `seen` holds those.
static bool add_paragraphs(RecordFields *fields, const char *const *names, json_t *seen, Text *prompt) {
    for (; *names; names++) {
        const json_t *value = take_field(fields, *names);
        if (!value) continue;
        AUTO_JSON json_t *text = value_as_text(value);
        if (!text) return fail("its \"%s\" is a list, and not text", *names);
        bool is_repeat = false;
        for (size_t i = 0; i < json_array_size(seen); i++)
            if (json_equal(json_array_get(seen, i), text)) is_repeat = true;
        if (!is_repeat) add_paragraph(prompt, json_slice(text));
        json_array_append(seen, text);
    }
    return true;
}

// A list of choices becomes lines such as "B. Paris".
static bool add_choices(RecordFields *fields, Text *prompt) {
    const char *name = first_field_name(fields, CHOICES_KEYS);
    if (!name) return true;
    const json_t *choices = take_field(fields, name);
    if (json_is_string(choices)) {
        add_paragraph(prompt, json_slice(choices));
        return true;
    }
    if (json_is_number(json_member(fields->left, "answer")))
        return fail("its \"answer\" is a number, which could count its \"%s\" from 0 or from 1: give the letter", name);
    size_t count = json_array_size(choices);
    if (!count || count > LETTER_COUNT) return fail("its \"%s\" is not a list of up to %d texts", name, LETTER_COUNT);
    text_add(prompt, "\n");
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_t *choice = value_as_text(json_array_get(choices, i));
        if (!choice) return fail("its \"%s\" is not a list of texts", name);
        text_printf(prompt, "\n%c. ", 'A' + (int)i);
        text_append(prompt, json_string_value(choice), json_string_length(choice));
    }
    return true;
}

bool take_prompt_text(RecordFields *fields, json_t **prompt) {
    AUTO(text_free) Text text = {0};
    AUTO_JSON json_t *seen = json_array();
    if (!add_paragraphs(fields, QUESTION_KEYS, seen, &text)) return false;
    if (!add_paragraphs(fields, INPUT_KEYS, seen, &text)) return false;
    if (!add_choices(fields, &text)) return false;
    *prompt = json_stringn(text_slice(&text).data, text.count);
    return true;
}

bool add_history(json_t *messages, const json_t *history) {
    json_error_t error; // a table's cell holds the list as JSON
    AUTO_JSON json_t *parsed = json_is_string(history) ? json_parse(json_slice(history), JSON_ALLOW_NUL, &error) : NULL;
    if (parsed) history = parsed;
    if (history && !json_is_array(history)) return fail("its \"history\" is not a list");
    if (has_turns(history)) return add_turns(messages, history, NULL);
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *pair = json_array_get(history, i);
        if (json_array_size(pair) != 2) return fail("its \"history\" must hold [question, reply] pairs");
        add_message(messages, "user", json_incref(json_array_get(pair, 0)));
        add_message(messages, "assistant", json_incref(json_array_get(pair, 1)));
    }
    return true;
}

// ---- GSM8K ----

// The first `word` between `begin` and `end`, or NULL. Unlike strstr, it goes on past a NUL.
static const char *find(const char *begin, const char *end, const char *word) {
    return memmem(begin, (size_t)(end - begin), word, strlen(word));
}

static void add_part(json_t *parts, const char *type, const char *begin, const char *end) {
    json_array_append_new(parts, json_pack("{s:s, s:s%}", "type", type, "text", begin, (size_t)(end - begin)));
}

// In Markdown the same mark starts a heading, so it counts only before a number that ends the answer.
bool is_gsm8k_answer(Slice answer) {
    static const char mark[] = "#### ";
    Slice text = trim_blanks(answer);
    size_t number = text.size;
    while (number && text.data[number - 1] && strchr("0123456789,.-", text.data[number - 1])) number--;
    return number < text.size && number >= strlen(mark) &&
           !memcmp(text.data + number - strlen(mark), mark, strlen(mark));
}

json_t *gsm8k_parts(Slice answer) {
    json_t *parts = json_array();
    const char *rest = answer.data;
    const char *end = answer.data + answer.size;
    for (;;) {
        const char *open = find(rest, end, "<<");
        const char *close = open ? find(open, end, ">>") : NULL;
        if (!close) break;
        const char *equals = memrchr(open, '=', (size_t)(close - open));
        add_part(parts, "text", rest, open);
        add_part(parts, "python", open + strlen("<<"), equals ? equals : close);
        add_part(parts, "python_output", equals ? equals + 1 : close, close);
        rest = close + strlen(">>");
    }
    add_part(parts, "text", rest, end);
    return parts;
}
