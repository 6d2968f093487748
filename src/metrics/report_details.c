// Prompts and replies are a user's or a model's text. They are escaped, and shown as they are, never as Markdown.
#include "metrics/report_details.h"

#include "base/hash.h"
#include "metrics/chart.h"
#include "metrics/metrics.h"

const char DETAILS_STYLE[] =
    "details{border-top:1px solid var(--rule);padding:.6em 0}summary{font-weight:600;cursor:pointer}"
    "h3{font-size:1em;margin:1.1em 0 .3em}h3 span{color:var(--faint);font-weight:400}"
    "dl{display:grid;grid-template-columns:repeat(auto-fill,minmax(15em,1fr));gap:0 2em;margin:0;font-size:.9em}"
    "dl div{display:flex;justify-content:space-between;gap:1em;border-bottom:1px solid var(--rule);padding:.15em 0}"
    "dt{color:var(--faint)}dd{margin:0;overflow-wrap:anywhere}"
    ".texts{width:100%;table-layout:fixed;font-size:.9em}.texts .mark{width:4em}"
    ".texts :is(td,th){text-align:left;vertical-align:top}"
    ".texts td div{white-space:pre-wrap;overflow-wrap:anywhere;max-height:12em;overflow-y:auto}";

// ---- Settings ----

static bool is_fingerprint(const json_t *value) {
    size_t digits = sizeof(Fingerprint) - 1;
    return json_string_length(value) == digits && strspn(json_string_value(value), "0123456789abcdef") == digits;
}

// Only a number, a truth value or a word. `is_chosen` marks one that the run chose for itself.
static void add_setting(Text *page, const char *key, const json_t *value, bool is_chosen) {
    bool is_word = json_string_length(value) > 0 && !is_fingerprint(value);
    if (!is_word && !json_is_number(value) && !json_is_boolean(value)) return;
    AUTO_FREE char *name = format_string("%s", key); // spelled as its flag is
    for (char *at = name; *at; at++)
        if (*at == '_') *at = '-';
    text_add(page, "<div><dt>");
    add_escaped(page, name);
    text_add(page, is_chosen ? "*<dd>" : "<dd>");
    if (is_word) add_escaped(page, json_string_value(value));
    if (json_is_integer(value)) text_printf(page, "%lld", (long long)json_integer_value(value));
    if (json_is_real(value)) text_printf(page, "%.4g", json_real_value(value));
    if (json_is_boolean(value)) text_add(page, json_is_true(value) ? "yes" : "no");
    text_add(page, "</div>");
}

static void add_members(Text *page, const json_t *object, const json_t *chosen) {
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) { add_setting(page, key, value, json_object_get(chosen, key)); }
}

static void add_settings(Text *page, const json_t *recipe) {
    static const struct {
        const char *member, *name;
    } MODEL[] = {
        {"architecture", "architecture"}, {"n_layer", "depth"},         {"n_embd", "width"},
        {"head_dim", "head_dim"},         {"vocab_size", "vocab_size"},
    };
    static const char *const DATA[] = {"conversations", "problems",    "prompt_column",
                                       "reply_column",  "text_column", "packing"};
    if (json_object_size(recipe) == 0) return;
    const json_t *plan = json_object_get(recipe, "plan");
    const json_t *chosen = json_object_get(plan, "chosen");
    const json_t *data = json_object_get(recipe, "data");
    text_printf(page, "<h3>Settings%s</h3><dl>", chosen ? " <span>(* chosen to suit the text or the time)</span>" : "");
    for (int i = 0; i < COUNT_OF(MODEL); i++)
        add_setting(page, MODEL[i].name, json_object_get(json_object_get(recipe, "model"), MODEL[i].member),
                    json_object_get(chosen, MODEL[i].name));
    add_setting(page, "aspect_ratio", json_object_get(chosen, "aspect_ratio"), true);
    add_setting(page, "minutes", json_object_get(json_object_get(plan, "given"), "minutes"), false);
    add_members(page, recipe, chosen);
    for (int i = 0; i < COUNT_OF(DATA); i++) add_setting(page, DATA[i], json_object_get(data, DATA[i]), false);
    if (json_is_object(json_object_get(data, "shuffled"))) add_setting(page, "shuffled", json_true(), false);
    text_add(page, "</dl>\n");
}

// ---- Samples and replies ----

static void add_text_cell(Text *page, const json_t *text) {
    text_add(page, "<td><div dir=auto>");
    if (json_is_string(text)) add_escaped_slice(page, json_slice(text));
    text_add(page, "</div>");
}

// `rows` have a "prompt" and a "reply", and may have an "answer" and a "mark". `line` has the step that they are from.
static void add_texts(Text *page, const char *title, const json_t *line, const json_t *rows) {
    if (json_array_size(rows) == 0) return;
    bool has_answers = false;
    bool has_other_marks = false; // than 0 and 1, which the title tells
    for (size_t i = 0; i < json_array_size(rows); i++) {
        double mark = json_number_value(json_object_get(json_array_get(rows, i), "mark"));
        if (mark != 0 && mark != 1) has_other_marks = true;
        if (*json_text(json_array_get(rows, i), "answer")) has_answers = true;
    }
    text_printf(page, "<h3>%s <span>(step %lld%s", title, (long long)line_step(line),
                *json_text(line, "remark") ? ", " : "");
    add_escaped(page, json_text(line, "remark"));
    text_printf(page, ")</span></h3><table class=texts><tr><th>prompt<th>the model wrote%s%s",
                has_answers ? "<th>answer" : "", has_other_marks ? "<th class=mark>mark" : "");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        text_add(page, "\n<tr>");
        add_text_cell(page, json_object_get(row, "prompt"));
        add_text_cell(page, json_object_get(row, "reply"));
        if (has_answers) add_text_cell(page, json_object_get(row, "answer"));
        if (has_other_marks) text_printf(page, "<td>%.4g", json_number_value(json_object_get(row, "mark")));
    }
    text_add(page, "</table>\n");
}

static const json_t *last_line_with(const json_t *lines, const char *member) { // NULL if there is none
    for (size_t left = json_array_size(lines); left > 0; left--)
        if (json_object_get(json_array_get(lines, left - 1), member)) return json_array_get(lines, left - 1);
    return NULL;
}

void add_run_details(Text *page, const json_t *history) {
    enum { MAX_UNFOLDED_RUNS = 4 };
    bool has_heading = false;
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *run = json_array_get(history, i);
        const json_t *sampled = last_line_with(json_object_get(run, "samples"), "samples");
        const json_t *evaluated = last_line_with(json_object_get(run, "scores"), "examples");
        const json_t *examples = json_object_get(evaluated, "examples");
        AUTO(text_free) Text details = {0};
        add_settings(&details, json_object_get(json_object_get(run, "facts"), "recipe"));
        add_texts(&details, "Samples", sampled, json_object_get(sampled, "samples"));
        add_texts(&details, "Some wrong replies", evaluated, json_object_get(examples, "wrong"));
        add_texts(&details, "Some right replies", evaluated, json_object_get(examples, "right"));
        if (!details.count) continue;

        if (!has_heading) text_add(page, "<h2>Each run</h2>\n");
        has_heading = true;
        text_printf(page, "<details%s><summary>", json_array_size(history) <= MAX_UNFOLDED_RUNS ? " open" : "");
        add_escaped(page, json_text(run, "name"));
        text_printf(page, "</summary>%s</details>\n", details.items);
    }
}
