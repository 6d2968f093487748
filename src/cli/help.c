// Formats a command's help: its summary, an example, its subjects and its flags.
#include "cli/help.h"

bool asks_for_help(char **arguments) {
    for (int i = 0; arguments[i]; i++) {
        const char *argument = arguments[i];
        if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) return true;
        bool prompt_follows = strcmp(argument, "--prompt") == 0 || strcmp(argument, "-p") == 0;
        if (prompt_follows && arguments[i + 1]) i++; // a prompt may well be "-h"
    }
    return false;
}

char *flag_usage(const Flag *flag) {
    static const char *const PLACEHOLDERS[] = {
        [FLAG_SWITCH] = "", [FLAG_INTEGER] = " N", [FLAG_REAL] = " X", [FLAG_TEXT] = " TEXT", [FLAG_LIST] = " PATH",
    };
    Text usage = {0};
    Slice name = {.data = flag->names};
    while (next_word(&name)) {
        if (usage.count > 0) text_add(&usage, ", ");
        text_add(&usage, name.size > 1 ? "--" : "-");
        text_append(&usage, name.data, name.size);
    }
    if (flag->choices)
        text_printf(&usage, " %s", flag->choices);
    else if (flag->hints) // so it takes words, even if it is a list
        text_add(&usage, " TEXT");
    else
        text_add(&usage, PLACEHOLDERS[flag->kind]);
    return usage.items;
}

// No argument has been parsed yet, so the flag's target still holds its default.
char *flag_meaning(const Flag *flag) {
    if (flag->kind == FLAG_INTEGER || flag->kind == FLAG_REAL) {
        double number = flag->kind == FLAG_INTEGER ? (double)*(int64_t *)flag->target : *(double *)flag->target;
        if (number > 0 && number >= flag->min) return format_string("%s (default %.10g)", flag->help, number);
    } else if (flag->kind == FLAG_TEXT) {
        const char *text = *(const char **)flag->target;
        if (text) return format_string("%s (default %s)", flag->help, text);
    }
    return format_string("%s", flag->help);
}

static void print_subjects(const Flags *flags) {
    puts("Subjects, each with a --help of its own:");
    for (int i = 0; i < flags->subject_count; i++)
        printf("  %-12s %s\n", subject_word(&flags->subjects[i]), flags->subjects[i].summary);
    putchar('\n');
}

void print_help(const Flags *flags) {
    const Command *command = flags->command;
    printf("nanochat %s: %s\n\nExample:\n  %s\n\n", command->name, command->summary, command->example);
    if (flags->subject_count > 0) print_subjects(flags);
    puts("Flags:");
    for (size_t i = 0; i < flags->declared.count; i++) {
        AUTO_FREE char *usage = flag_usage(&flags->declared.items[i]);
        AUTO_FREE char *meaning = flag_meaning(&flags->declared.items[i]);
        printf("  %-30s %s\n", usage, meaning);
    }
}
