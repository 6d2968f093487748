#include "cli/completion.h"

#include "cli/commands.h"

// describe_command passes no context, and a process completes only once.
static struct {
    const char *previous, *typed;
    bool wants_file;
} line;

static void offer(const char *start, Slice rest, const char *meaning) {
    AUTO_FREE char *word = format_string("%s%.*s", start, (int)rest.size, rest.data);
    if (starts_with(word, line.typed)) printf("%s%s%s\n", word, *meaning ? "\t" : "", meaning);
}

static const Flag *flag_with_value(const Flags *flags, const char *argument) {
    const char *name = argument + strspn(argument, "-");
    const Flag *flag = name > argument ? flag_named(flags, (Slice){name, strcspn(name, "=")}) : NULL;
    return flag && flag->kind != FLAG_SWITCH ? flag : NULL;
}

static void offer_values(const Flag *flag, const char *start) {
    line.wants_file = !flag->hints && (flag->kind == FLAG_TEXT || flag->kind == FLAG_LIST);
    for (Slice word = {flag->hints, 0}; flag->hints && next_word(&word);) offer(start, word, "");
}

static void offer_arguments(const Flags *flags) {
    const char *equals = strchr(line.typed, '=');
    const Flag *awaiting = strchr(line.previous, '=') ? NULL : flag_with_value(flags, line.previous);
    const Flag *joined = equals ? flag_with_value(flags, line.typed) : NULL;
    if (awaiting) {
        offer_values(awaiting, "");
    } else if (joined) {
        AUTO_FREE char *start = duplicate(line.typed, equals + 1 - line.typed);
        offer_values(joined, start);
    } else if (flags->subject_count && *line.typed != '-') {
        for (int i = 0; i < flags->subject_count; i++)
            offer("", slice_of(subject_word(&flags->subjects[i])), flags->subjects[i].summary);
    } else {
        for (size_t i = 0; i < flags->declared.count; i++) {
            const Flag *flag = &flags->declared.items[i];
            offer("--", (Slice){flag->names, strcspn(flag->names, "|")}, flag->help);
        }
    }
}

bool print_completions(char **words) {
    int count = 0;
    while (words[count]) count++;
    line.typed = count ? words[count - 1] : "";
    if (count > 1) {
        line.previous = words[count - 2];
        const Command *command = find_command(words[0]);
        if (command) describe_command(command, (char *[]){count > 2 ? words[1] : NULL, NULL}, offer_arguments);
    } else if (*line.typed == '-') {
        offer("--", slice_of("help"), "list the commands");
        offer("--", slice_of("version"), "print the version");
        offer("--", slice_of("man"), "print the man page");
    } else {
        for (int i = 0; i < COMMAND_COUNT; i++) offer("", slice_of(COMMANDS[i]->name), COMMANDS[i]->summary);
    }
    return !line.wants_file;
}
