// Known names come first. Columns of other names are taken by their order, but only if there is no choice to make: as
// many of them are left, identifiers aside, as are needed.
#include "data/columns.h"

#include <strings.h>

#include "chat/exchange.h"
#include "chat/messages.h"
#include "data/remarks.h"
#include "formats/excerpt.h"

// Names too vague to go by in a wide table. But if two columns have one of each, they tell which is which.
static const char *const PROMPT_HINTS[] = {"text",    "query",    "user",     "human",  "message", "request",
                                           "problem", "q",        "sentence", "source", "ticket",  "email",
                                           "review",  "document", "article",  NULL};
static const char *const REPLY_HINTS[] = {"reply",   "assistant",   "bot",    "label",    "target", "category",
                                          "class",   "sentiment",   "intent", "solution", "a",      "result",
                                          "summary", "translation", "fields", "json",     NULL};
static const char *const SPEAKER_COLUMNS[] = {"role", NULL};

typedef struct {
    RecordFile *file;
    const char *path;
    const Strings *names;
    ARRAY(const char *) spare; // the columns that have no use yet
} Choice;

static void choice_free(Choice *choice) { free(choice->spare.items); }

static bool is_named(const char *name, const char *column) { return column && !strcasecmp(name, column); }

static bool has_column(const Choice *choice, const char *const *names) {
    for (size_t i = 0; i < choice->names->count; i++)
        if (is_among(choice->names->items[i], names)) return true;
    return false;
}

static bool has_one(const Choice *choice, const char *name) { return has_column(choice, (const char *[]){name, NULL}); }

static bool refuse(const Choice *choice, const char *cause, const char *flags) {
    AUTO(text_free) Text names = {0};
    add_name_list(&names, (const char *const *)choice->names->items, choice->names->count);
    if (!names.count) return fail("%s holds no records", choice->path);
    return fail("%s: %s. Its columns are %s: choose with %s", choice->path, cause, names.items, flags);
}

static bool check_named(const Choice *choice, const char *column, const char *flag) {
    if (!column || has_one(choice, column)) return true;
    AUTO_FREE char *cause = format_string("it has no column \"%s\"", column);
    return refuse(choice, cause, flag);
}

// `known` are the names that have a use already. Beside two other columns, a date or a source is not one to choose.
static void find_spare(Choice *choice, const char *const *known, size_t needed) {
    Columns columns = choice->file->columns;
    for (int skips_harmless = 0; skips_harmless < 2; skips_harmless++) {
        choice->spare.count = 0;
        for (size_t i = 0; i < choice->names->count; i++) {
            const char *name = choice->names->items[i];
            bool is_taken = is_named(name, columns.prompt) || is_named(name, columns.reply);
            bool has_use = is_among(name, known) && !is_named(name, "label"); // alone, a label is what to learn
            bool is_no_choice = skips_harmless ? is_harmless_field(name) : is_identifier_field(name);
            if (!is_taken && !has_use && !is_no_choice) PUSH(&choice->spare, name);
        }
        if (choice->spare.count <= needed) return;
    }
}

// ---- Text ----

static bool choose_text(Choice *choice) {
    RecordFile *file = choice->file;
    if (!check_named(choice, file->columns.text, "--text-column")) return false;
    if (file->columns.text || has_one(choice, "text")) return true;
    find_spare(choice, (const char *[]){"split", NULL}, 1);
    bool joins_two = choice->spare.count == 2 && choice->names->count == 2;
    if (choice->spare.count != 1 && !joins_two) return refuse(choice, "it has no column \"text\"", "--text-column");

    file->columns.text = choice->spare.items[0];
    if (joins_two) file->second_text = choice->spare.items[1];
    AUTO(text_free) Text names = {0};
    add_name_list(&names, choice->spare.items, choice->spare.count);
    AUTO_FREE char *key = format_string("text %s", names.items);
    note_once(key, "%s: taking %s as the text%s", choice->path, names.items,
              joins_two ? ", one line after the other" : "");
    return true;
}

// ---- Prompts and replies ----

static void note_choice(const Choice *choice, const char *prompt, const char *reply) {
    AUTO(text_free) Text text = {0};
    if (prompt) {
        add_name_list(&text, &prompt, 1);
        text_add(&text, reply ? " as the prompt, and " : " as the prompt");
    }
    if (reply) {
        add_name_list(&text, &reply, 1);
        text_add(&text, " as the reply");
    }
    note_once(text.items, "%s: taking %s", choice->path, text.items);
}

static void take_two(Choice *choice) {
    const char *first = choice->spare.items[0];
    const char *second = choice->spare.items[1];
    bool is_reversed = is_among(first, REPLY_HINTS) && is_among(second, PROMPT_HINTS);
    choice->file->columns.prompt = is_reversed ? second : first;
    choice->file->columns.reply = is_reversed ? first : second;
    note_choice(choice, choice->file->columns.prompt, choice->file->columns.reply);
}

static bool choose_exchange(Choice *choice, RecordNeed need) {
    static const char flags[] = "--prompt-column and --reply-column";
    Columns *columns = &choice->file->columns;
    if (!check_named(choice, columns->prompt, "--prompt-column")) return false;
    if (!check_named(choice, columns->reply, "--reply-column")) return false;
    bool has_chosen = has_one(choice, "chosen") || (need == NEEDS_PAIR && columns->reply);
    if (need == NEEDS_PAIR && (!has_chosen || !has_one(choice, "rejected")))
        return refuse(choice, "a pair needs the columns \"chosen\" and \"rejected\"", flags);
    if (has_column(choice, TURNS_KEYS) && !columns->prompt) return true;
    if (has_column(choice, SPEAKER_COLUMNS) && has_one(choice, "content") && !columns->prompt)
        return fail("%s has one message in each row, where a whole conversation must be", choice->path);

    bool has_question = columns->prompt || has_column(choice, QUESTION_KEYS);
    bool has_reply = columns->reply || has_column(choice, REPLY_KEYS) || has_chosen;
    bool has_input = has_column(choice, INPUT_KEYS);
    size_t needed = (has_question || has_input ? 0 : 1) + (has_reply ? 0 : 1);
    find_spare(choice, CONVERSATION_COLUMNS, needed);
    size_t spare = choice->spare.count;
    if (!needed) return true;
    if (needed == 2 && spare == 2) {
        take_two(choice);
    } else if (needed == 1 && spare == 1 && !has_reply) {
        columns->reply = choice->spare.items[0];
        note_choice(choice, NULL, columns->reply);
    } else if (spare == 1 && (needed == 1 || need == NEEDS_PROMPT)) {
        columns->prompt = choice->spare.items[0];
        note_choice(choice, columns->prompt, NULL);
    } else {
        bool has_prompt = has_question || has_input || (has_chosen && spare == 0); // which may hold the prompt too
        if (!has_prompt) return refuse(choice, "it is not clear which column is the prompt", flags);
        if (!has_reply && need != NEEDS_PROMPT)
            return refuse(choice, "it is not clear which column is the reply", flags);
    }
    return true;
}

// ---- Opening ----

static void list_wanted(RecordFile *file, RecordNeed need) {
    const char *named[] = {file->columns.text, file->second_text, file->columns.prompt, file->columns.reply};
    file->wanted.count = 0;
    for (int i = 0; i < COUNT_OF(named); i++)
        if (named[i]) PUSH(&file->wanted, named[i]);
    if (need == NEEDS_TEXT && !file->columns.text) PUSH(&file->wanted, "text");
    if (need == NEEDS_TEXT) PUSH(&file->wanted, "split");
    for (const char *const *name = CONVERSATION_COLUMNS; need != NEEDS_TEXT && *name; name++)
        PUSH(&file->wanted, *name);
    PUSH(&file->wanted, NULL);
}

static void note_layout(const TableLayout *layout, const char *path) {
    AUTO(text_free) Text text = {0};
    if (layout->title_rows)
        text_printf(&text, "%s: passing over %zu %s above the table", path, layout->title_rows,
                    layout->title_rows == 1 ? "row" : "rows");
    if (!layout->has_header && layout->names.count)
        text_printf(&text, "%s%s: the first row looks like data, so the table is read as having no header",
                    text.count ? "\n" : "", path);
    if (text.count) note_once(text.items, "%s", text.items);
}

bool record_file_open(RecordFile *file, const char *path, FileKind kind, RecordNeed need, const DataReading *given) {
    DataReading reading = reading_or_default(given);
    *file = (RecordFile){.columns = reading.columns, .unused = json_object()};
    list_wanted(file, need);
    file->records = records_open_as(path, kind, file->wanted.items);
    if (!file->records) return false;
    AUTO(choice_free) Choice choice = {.file = file, .path = path, .names = records_column_names(file->records)};
    if (!choice.names || reading.is_older) return true;

    const TableLayout *layout = records_table_layout(file->records);
    if (layout) note_layout(layout, path);
    if (!(need == NEEDS_TEXT ? choose_text(&choice) : choose_exchange(&choice, need))) return false;
    list_wanted(file, need);
    // The answers to a file of prompts are written out beside all of its columns.
    for (size_t i = 0; need == NEEDS_PROMPT && i < choice.names->count; i++) {
        file->wanted.items[file->wanted.count - 1] = choice.names->items[i];
        PUSH(&file->wanted, NULL);
    }
    records_select(file->records, file->wanted.items);
    // Parquet's other columns are never decoded, so no record shows them.
    for (size_t i = 0; !layout && i < choice.names->count; i++) {
        const char *name = choice.names->items[i];
        if (!is_among(name, file->wanted.items) && !is_harmless_field(name))
            json_object_set_new(file->unused, name, json_true());
    }
    return true;
}

void record_file_close(RecordFile *file) {
    records_close(file->records);
    free(file->wanted.items);
    json_decref(file->unused);
    *file = (RecordFile){0};
}
