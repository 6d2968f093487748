#include "cli/help.h"

#include <math.h>

bool asks_for_help(char **arguments) {
    for (char **argument = arguments; *argument; argument++) {
        if (!strcmp(*argument, "--help") || !strcmp(*argument, "-h")) return true;
        // A prompt may well be "-h".
        if (!strcmp(*argument, "--prompt") || !strcmp(*argument, "-p")) argument += argument[1] != NULL;
    }
    return false;
}

char *flag_usage(const Flag *flag) {
    static const char *const placeholders[] = {"", " N", " X", " TEXT", " PATH"};
    Text usage = {0};
    for (Slice word = {flag->names, 0}; next_word(&word);)
        text_printf(&usage, "%s%s%.*s", usage.count ? ", " : "", word.size > 1 ? "--" : "-", (int)word.size, word.data);
    if (flag->choices)
        text_printf(&usage, " %s", flag->choices);
    else
        text_add(&usage, placeholders[flag->kind]);
    return usage.items;
}

char *flag_meaning(const Flag *flag) {
    double number = flag->kind == FLAG_INTEGER ? (double)*(int64_t *)flag->target
                    : flag->kind == FLAG_REAL  ? *(double *)flag->target
                                               : NAN;
    if (number >= flag->min && number > 0) return format_string("%s (default %.10g)", flag->help, number);
    const char *text = flag->kind == FLAG_TEXT ? *(const char **)flag->target : NULL;
    return text ? format_string("%s (default %s)", flag->help, text) : format_string("%s", flag->help);
}

void print_help(const Flags *flags) {
    const Command *command = flags->command;
    printf("nanochat %s: %s\n\nExample:\n  %s\n\n", command->name, command->summary, command->example);
    if (flags->subject_count) puts("Subjects, each with a --help of its own:");
    for (int i = 0; i < flags->subject_count; i++)
        printf("  %-12s %s\n", subject_word(&flags->subjects[i]), flags->subjects[i].summary);
    puts(flags->subject_count ? "\nFlags:" : "Flags:");
    for (size_t i = 0; i < flags->declared.count; i++) {
        AUTO_FREE char *usage = flag_usage(&flags->declared.items[i]);
        AUTO_FREE char *meaning = flag_meaning(&flags->declared.items[i]);
        printf("  %-30s %s\n", usage, meaning);
    }
}
