// Keeps a command's declared flags, and reads its arguments into their variables.
#include "cli/flags.h"

#include <math.h>

#include "cli/suggest.h"
#include "os/progress.h"

// ---- Declaring ----

static Flag *add_flag(Flags *flags, const char *names, FlagKind kind, void *target, const char *help) {
    PUSH(&flags->declared, (Flag){.names = names, .kind = kind, .target = target, .help = help});
    return &flags->declared.items[flags->declared.count - 1];
}

void flag_switch(Flags *flags, const char *names, bool *target, const char *help) {
    add_flag(flags, names, FLAG_SWITCH, target, help);
}

void flag_integer(Flags *flags, const char *names, int64_t *target, double min, double max, const char *help) {
    Flag *flag = add_flag(flags, names, FLAG_INTEGER, target, help);
    flag->min = min;
    flag->max = max;
}

void flag_real(Flags *flags, const char *names, double *target, double min, double max, const char *help) {
    Flag *flag = add_flag(flags, names, FLAG_REAL, target, help);
    flag->min = min;
    flag->max = max;
}

void flag_text(Flags *flags, const char *names, const char **target, const char *help) {
    add_flag(flags, names, FLAG_TEXT, (void *)target, help);
}

void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help) {
    Flag *flag = add_flag(flags, names, FLAG_TEXT, (void *)target, help);
    flag->choices = choices;
    flag->hints = choices;
}

void flag_list(Flags *flags, const char *names, Strings *target, const char *help) {
    add_flag(flags, names, FLAG_LIST, target, help);
}

void flag_hints(Flags *flags, const char *hints) { flags->declared.items[flags->declared.count - 1].hints = hints; }

// ---- Names ----

bool next_word(Slice *word) {
    if (word->size > 0) {
        const char *end = word->data + word->size;
        if (*end == '\0') return false;
        word->data = end + 1; // past the |
    }
    word->size = strcspn(word->data, "|");
    return true;
}

void underscores_to_dashes(char *name) {
    for (char *at = name; *at; at++)
        if (*at == '_') *at = '-';
}

static bool list_has(const char *list, Slice wanted) {
    Slice word = {.data = list};
    while (next_word(&word))
        if (slice_equal(word, wanted)) return true;
    return false;
}

static Flag *find_flag(const Flags *flags, Slice name) {
    for (size_t i = 0; i < flags->declared.count; i++)
        if (list_has(flags->declared.items[i].names, name)) return &flags->declared.items[i];
    return NULL;
}

const Flag *flag_named(const Flags *flags, Slice name) { return find_flag(flags, name); }

bool flag_was_given(const Flags *flags, const char *name) { return find_flag(flags, slice_of(name))->was_given; }

// ---- Flags that have no effect ----

// NaN if it is no number.
static double number_of(const Flag *flag) {
    if (flag->kind == FLAG_INTEGER) return (double)*(int64_t *)flag->target;
    return flag->kind == FLAG_REAL ? *(double *)flag->target : NAN;
}

// `flag` is NULL if the command has no such flag, here and below.
static bool asks_for_something(const Flag *flag) { return flag && flag->was_given && number_of(flag) != -1; }

static bool is_turned_off(const Flag *flag) { return flag && flag->was_given && number_of(flag) <= 0; }

static bool has_any(const Flags *flags, const char *names) {
    Slice name = {.data = names};
    while (next_word(&name))
        if (asks_for_something(find_flag(flags, name))) return true;
    return false;
}

void flags_note_ignored(const Flags *flags, const char *names, const char *reason) {
    Slice name = {.data = names};
    while (next_word(&name)) {
        Flag *flag = find_flag(flags, name);
        if (!asks_for_something(flag) || flag->was_noted) continue;
        note("--%.*s has no effect %s", (int)name.size, name.data, reason);
        flag->was_noted = true;
    }
}

static bool applies(const Flags *flags, const IgnoredFlags *rule) {
    if (!list_has(rule->commands, slice_of(flags->command->name))) return false;
    if (rule->with && !has_any(flags, rule->with)) return false;
    if (rule->without && has_any(flags, rule->without)) return false;
    return !rule->off || is_turned_off(find_flag(flags, slice_of(rule->off)));
}

// ---- Parsing ----

static bool fail_unknown_flag(const Flags *flags, const char *name) {
    Suggestion suggestion = {.word = slice_of(name)};
    for (size_t i = 0; i < flags->declared.count; i++) {
        Slice candidate = {.data = flags->declared.items[i].names};
        while (next_word(&candidate))
            if (candidate.size > 1) suggest(&suggestion, candidate); // any letter is near any short flag
    }
    const char *dashes = strlen(name) > 1 ? "--" : "-";
    Slice nearest = suggestion.nearest;
    if (!nearest.data) return fail_usage("unknown flag %s%s", dashes, name);
    return fail_usage("unknown flag %s%s; did you mean --%.*s?", dashes, name, (int)nearest.size, nearest.data);
}

static bool set_number(const Flag *flag, const char *name, const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_number = end != text && *end == '\0';
    bool is_in_range = value >= flag->min && value <= flag->max; // false for NaN
    bool must_be_whole = flag->kind == FLAG_INTEGER;
    if (!is_number || !is_in_range || (must_be_whole && value != floor(value)))
        return fail_usage("--%s takes %s from %.16g to %.16g, not \"%s\"", name,
                          must_be_whole ? "a whole number" : "a number", flag->min, flag->max, text);
    if (must_be_whole)
        *(int64_t *)flag->target = (int64_t)value;
    else
        *(double *)flag->target = value;
    return true;
}

// `name` is the one of the flag's names that the user typed.
static bool set_value(const Flag *flag, const char *name, const char *text) {
    if (flag->kind == FLAG_INTEGER || flag->kind == FLAG_REAL) return set_number(flag, name, text);
    if (flag->kind == FLAG_LIST) {
        Strings *list = flag->target;
        PUSH(list, format_string("%s", text));
        return true;
    }
    if (flag->choices && !list_has(flag->choices, slice_of(text)))
        return fail_usage("--%s takes one of %s, not \"%s\"", name, flag->choices, text);
    *(const char **)flag->target = text;
    return true;
}

// NULL if none is left.
static const char *take_argument(Flags *flags) {
    const char *argument = flags->arguments[0];
    if (argument) flags->arguments++;
    return argument;
}

// Reads `--switch`, `--name=value` or `--name value`. One dash does as well as two.
static bool parse_flag(Flags *flags, const char *argument) {
    if (argument[0] != '-') return fail_usage("unexpected argument \"%s\"", argument);
    const char *after_dashes = starts_with(argument, "--") ? argument + 2 : argument + 1;
    const char *equals = strchr(after_dashes, '=');
    AUTO_FREE char *name = duplicate(after_dashes, strcspn(after_dashes, "="));
    underscores_to_dashes(name);

    Flag *flag = find_flag(flags, slice_of(name));
    if (!flag) return fail_unknown_flag(flags, name);
    flag->was_given = true;
    if (flag->kind == FLAG_SWITCH) {
        if (equals) return fail_usage("--%s takes no value", name);
        *(bool *)flag->target = true;
        return true;
    }
    const char *value = equals ? equals + 1 : take_argument(flags);
    if (!value) return fail_usage("%s needs a value", argument);
    return set_value(flag, name, value);
}

bool flags_parse(Flags *flags) {
    // --help is declared only to be listed. main looks for it first, since the help must show the defaults before any
    // flag changes them.
    static bool unused;
    flag_switch(flags, "json", &flags->json, "print the result as one JSON document");
    flag_switch(flags, "help|h", &unused, "show this help");
    if (flags->describe) {
        flags->describe(flags);
        return false;
    }
    for (const char *argument = take_argument(flags); argument; argument = take_argument(flags))
        if (!parse_flag(flags, argument)) return false;
    for (const IgnoredFlags *rule = flags->ignored; rule && rule->names; rule++)
        if (applies(flags, rule)) flags_note_ignored(flags, rule->names, rule->reason);
    return true;
}

// ---- Subjects ----

static bool fail_without_subject(const Command *subjects, int count) {
    AUTO(text_free) Text list = {0}; // "a, b or c"
    for (int i = 0; i < count; i++) {
        if (i > 0) text_add(&list, i == count - 1 ? " or " : ", ");
        text_add(&list, subject_word(&subjects[i]));
    }
    return fail_usage("say which: %s", list.items);
}

bool flags_run_subject(Flags *flags, const Command *subjects, int count) {
    const char *next = flags->arguments[0];
    const char *word = next && next[0] != '-' ? take_argument(flags) : "";
    Suggestion suggestion = {.word = slice_of(word)};
    for (int i = 0; i < count; i++) {
        const Command *subject = &subjects[i];
        if (strcmp(word, subject_word(subject)) == 0) {
            flags->command = subject;
            return subject->run(flags);
        }
        suggest(&suggestion, slice_of(subject_word(subject)));
    }

    if (flags->describe) {
        flags->subjects = subjects;
        flags->subject_count = count;
        return flags_parse(flags);
    }
    if (*word && suggestion.nearest.data)
        return fail_usage("unknown subject \"%s\"; did you mean %s?", word, suggestion.nearest.data);
    return fail_without_subject(subjects, count);
}
