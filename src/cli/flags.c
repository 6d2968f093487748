#include "cli/flags.h"

#include <math.h>

#include "cli/suggest.h"

void flag_switch(Flags *flags, const char *names, bool *target, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_SWITCH, target, 0, 0, NULL, help, NULL});
}

void flag_integer(Flags *flags, const char *names, int64_t *target, double min, double max, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_INTEGER, target, min, max, NULL, help, NULL});
}

void flag_real(Flags *flags, const char *names, double *target, double min, double max, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_REAL, target, min, max, NULL, help, NULL});
}

void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_TEXT, (void *)target, 0, 0, choices, help, choices});
}

void flag_text(Flags *flags, const char *names, const char **target, const char *help) {
    flag_choice(flags, names, target, NULL, help);
}

void flag_list(Flags *flags, const char *names, Strings *target, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_LIST, target, 0, 0, NULL, help, NULL});
}

void flag_hints(Flags *flags, const char *hints) { flags->declared.items[flags->declared.count - 1].hints = hints; }

bool next_word(Slice *word) {
    if (word->size && !word->data[word->size]) return false;
    word->data += word->size ? word->size + 1 : 0;
    word->size = strcspn(word->data, "|");
    return true;
}

static bool is_among(Slice wanted, const char *list) {
    for (Slice word = {list, 0}; next_word(&word);)
        if (slice_equal(word, wanted)) return true;
    return false;
}

const Flag *flag_named(const Flags *flags, Slice name) {
    for (size_t i = 0; i < flags->declared.count; i++)
        if (is_among(name, flags->declared.items[i].names)) return &flags->declared.items[i];
    return NULL;
}

static const Flag *find_flag(const Flags *flags, const char *name) {
    Suggestion suggestion = {.word = slice_of(name)};
    const Flag *flag = flag_named(flags, suggestion.word);
    if (flag) return flag;
    for (size_t i = 0; i < flags->declared.count; i++)
        for (Slice word = {flags->declared.items[i].names, 0}; next_word(&word);)
            if (word.size > 1) suggest(&suggestion, word);
    const char *dashes = name[0] && name[1] ? "--" : "-";
    if (!suggestion.nearest.data)
        fail_usage("unknown flag %s%s", dashes, name);
    else
        fail_usage("unknown flag %s%s; did you mean --%.*s?", dashes, name, (int)suggestion.nearest.size,
                   suggestion.nearest.data);
    return NULL;
}

static bool set_number(const Flag *flag, const char *name, const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool whole = flag->kind == FLAG_INTEGER;
    if (end == text || *end || !(value >= flag->min && value <= flag->max) || (whole && value != floor(value)))
        return fail_usage("--%s takes %s from %.16g to %.16g, not \"%s\"", name, whole ? "a whole number" : "a number",
                          flag->min, flag->max, text);
    if (whole)
        *(int64_t *)flag->target = (int64_t)value;
    else
        *(double *)flag->target = value;
    return true;
}

static bool set_value(const Flag *flag, const char *name, const char *text) {
    if (flag->kind == FLAG_INTEGER || flag->kind == FLAG_REAL) return set_number(flag, name, text);
    if (flag->choices && !is_among(slice_of(text), flag->choices))
        return fail_usage("--%s takes one of %s, not \"%s\"", name, flag->choices, text);
    Strings *list = flag->target;
    if (flag->kind == FLAG_LIST)
        PUSH(list, format_string("%s", text));
    else
        *(const char **)flag->target = text;
    return true;
}

static bool parse_flag(Flags *flags) {
    const char *argument = *flags->arguments++;
    if (argument[0] != '-') return fail_usage("unexpected argument \"%s\"", argument);
    const char *start = argument + (argument[1] == '-' ? 2 : 1), *value = strchr(start, '=');
    AUTO_FREE char *name = duplicate(start, strcspn(start, "="));
    for (char *at = name; (at = strchr(at, '_'));) *at = '-';
    const Flag *flag = find_flag(flags, name);
    if (!flag) return false;
    if (flag->kind == FLAG_SWITCH) {
        *(bool *)flag->target = true;
        return !value || fail_usage("--%s takes no value", name);
    }
    if (!value && !*flags->arguments) return fail_usage("%s needs a value", argument);
    return set_value(flag, name, value ? value + 1 : *flags->arguments++);
}

bool flags_parse(Flags *flags) {
    static bool unread; // main looks for --help first, as defaults must be shown before any flag changes them
    flag_switch(flags, "json", &flags->json, "print the result as one JSON document");
    flag_switch(flags, "help|h", &unread, "show this help");
    if (flags->describe) {
        flags->describe(flags);
        return false;
    }
    while (*flags->arguments)
        if (!parse_flag(flags)) return false;
    return true;
}

bool flags_run_subject(Flags *flags, const Command *subjects, int count) {
    const char *word = *flags->arguments && **flags->arguments != '-' ? *flags->arguments++ : "";
    Suggestion suggestion = {.word = slice_of(word)};
    AUTO(text_free) Text all = {0};
    for (int i = 0; i < count; i++) {
        if (!strcmp(word, subject_word(&subjects[i]))) {
            flags->command = &subjects[i];
            return subjects[i].run(flags);
        }
        suggest(&suggestion, slice_of(subject_word(&subjects[i])));
        text_printf(&all, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", subject_word(&subjects[i]));
    }
    if (*word && suggestion.nearest.data && !flags->describe)
        return fail_usage("unknown subject \"%s\"; did you mean %s?", word, suggestion.nearest.data);
    flags->subjects = subjects;
    flags->subject_count = count;
    if (!flags_parse(flags) && flags->describe) return false;
    return fail_usage("say which: %s", all.items);
}
