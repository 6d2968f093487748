#include "cli/flags.h"

#include <math.h>

void flag_switch(Flags *flags, const char *names, bool *target, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_SWITCH, target, 0, 0, NULL, help});
}

void flag_integer(Flags *flags, const char *names, int64_t *target, double least, double most, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_INTEGER, target, least, most, NULL, help});
}

void flag_real(Flags *flags, const char *names, double *target, double least, double most, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_REAL, target, least, most, NULL, help});
}

void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_TEXT, (void *)target, 0, 0, choices, help});
}

void flag_text(Flags *flags, const char *names, const char **target, const char *help) {
    flag_choice(flags, names, target, NULL, help);
}

void flag_list(Flags *flags, const char *names, Strings *target, const char *help) {
    PUSH(&flags->declared, (Flag){names, FLAG_LIST, target, 0, 0, NULL, help});
}

// Steps through "a|b|c". Start with word = {list, 0}.
static bool next_word(Slice *word) {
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

void suggest(Suggestion *suggestion, Slice candidate) {
    Slice word = suggestion->word;
    AUTO_FREE size_t *row = NEW(size_t, candidate.size + 1); // of edit distances
    for (size_t j = 0; j <= candidate.size; j++) row[j] = j;
    for (size_t i = 0; i < word.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < candidate.size; j++) {
            size_t replaced = diagonal + (word.data[i] != candidate.data[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    size_t distance = row[candidate.size];
    if (distance > 1 + word.size / 4 || (suggestion->nearest.data && distance >= suggestion->distance)) return;
    suggestion->nearest = candidate;
    suggestion->distance = distance;
}

static const Flag *find_flag(const Flags *flags, const char *name) {
    Suggestion suggestion = {.word = slice_of(name)};
    for (const Flag *flag = flags->declared.items; flag < flags->declared.items + flags->declared.count; flag++) {
        if (is_among(suggestion.word, flag->names)) return flag;
        for (Slice word = {flag->names, 0}; next_word(&word);)
            if (word.size > 1) suggest(&suggestion, word);
    }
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
    if (end == text || *end || !(value >= flag->least && value <= flag->most) || (whole && value != floor(value)))
        return fail_usage("--%s takes %s from %.16g to %.16g, not \"%s\"", name, whole ? "a whole number" : "a number",
                          flag->least, flag->most, text);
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

static void print_flag_help(const Flag *flag) {
    static const char *const placeholders[] = {"", " N", " X", " TEXT", " PATH"};
    AUTO(text_free) Text left = {0};
    for (Slice word = {flag->names, 0}; next_word(&word);)
        text_printf(&left, "%s%s%.*s", left.count ? ", " : "", word.size > 1 ? "--" : "-", (int)word.size, word.data);
    if (flag->choices)
        text_printf(&left, " %s", flag->choices);
    else
        text_add(&left, placeholders[flag->kind]);
    printf("  %-30s %s", left.items, flag->help);
    double number = flag->kind == FLAG_INTEGER ? (double)*(int64_t *)flag->target
                    : flag->kind == FLAG_REAL  ? *(double *)flag->target
                                               : NAN;
    if (number >= flag->least && number > 0) printf(" (default %.10g)", number);
    if (flag->kind == FLAG_TEXT && *(const char **)flag->target) printf(" (default %s)", *(const char **)flag->target);
    putchar('\n');
}

const char *flags_subject(Flags *flags) {
    return *flags->arguments && **flags->arguments != '-' ? *flags->arguments++ : NULL;
}

bool flags_parse(Flags *flags) {
    flag_switch(flags, "json", &flags->json, "print the result as one JSON document");
    flag_switch(flags, "help|h", &flags->helped, "show this help");
    for (char **argument = flags->arguments; *argument; argument++) {
        if (!strcmp(*argument, "--help") || !strcmp(*argument, "-h")) flags->helped = true;
        // Defaults must be shown before any flag changes them, but a prompt may well be "-h".
        if (!strcmp(*argument, "--prompt") || !strcmp(*argument, "-p")) argument += argument[1] != NULL;
    }
    if (flags->helped) {
        printf("nanochat %s: %s\n\nExample:\n  %s\n\nFlags:\n", flags->command->name, flags->command->summary,
               flags->command->example);
        for (size_t i = 0; i < flags->declared.count; i++) print_flag_help(&flags->declared.items[i]);
        return false;
    }
    while (*flags->arguments)
        if (!parse_flag(flags)) return false;
    return true;
}
