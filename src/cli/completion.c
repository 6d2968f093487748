// Tab completion: offers the commands, subjects, flags or values that begin with what has been typed.
#include "cli/completion.h"

#include "cli/commands.h"

// The command line being completed. It is global because describe_command passes no context to its callback, and a
// process completes only one line.
static struct {
    const char *typed;    // the unfinished last word
    const char *previous; // the word before it
    bool wants_file;
} line;

// Prints `prefix` + `rest` as one word, if that begins with what was typed. `meaning` may be empty.
static void offer(const char *prefix, Slice rest, const char *meaning) {
    AUTO_FREE char *word = format_string("%s%.*s", prefix, (int)rest.size, rest.data);
    if (!starts_with(word, line.typed)) return;
    if (*meaning)
        printf("%s\t%s\n", word, meaning);
    else
        puts(word);
}

// The flag that `argument` names, as "--name" or "--name=...", if that flag takes a value. Otherwise NULL.
static const Flag *flag_with_value(const Flags *flags, const char *argument) {
    if (argument[0] != '-') return NULL;
    const char *name = argument + strspn(argument, "-");
    const Flag *flag = flag_named(flags, (Slice){name, strcspn(name, "=")});
    return flag && flag->kind != FLAG_SWITCH ? flag : NULL;
}

static void offer_values(const Flag *flag, const char *prefix) {
    if (!flag->hints) {
        line.wants_file = flag->kind == FLAG_TEXT || flag->kind == FLAG_LIST;
        return;
    }
    Slice hint = {.data = flag->hints};
    while (next_word(&hint)) offer(prefix, hint, "");
}

static void offer_subjects(const Flags *flags) {
    for (int i = 0; i < flags->subject_count; i++) {
        const Command *subject = &flags->subjects[i];
        offer("", slice_of(subject_word(subject)), subject->summary);
    }
}

static void offer_flags(const Flags *flags) {
    for (size_t i = 0; i < flags->declared.count; i++) {
        const Flag *flag = &flags->declared.items[i];
        Slice first_name = {flag->names, strcspn(flag->names, "|")};
        offer("--", first_name, flag->help);
    }
}

static void offer_arguments(const Flags *flags) {
    const char *equals = strchr(line.typed, '=');
    const Flag *previous_flag = strchr(line.previous, '=') ? NULL : flag_with_value(flags, line.previous);
    const Flag *typed_flag = equals ? flag_with_value(flags, line.typed) : NULL;
    if (previous_flag) { // --device c
        offer_values(previous_flag, "");
    } else if (typed_flag) { // --device=c
        AUTO_FREE char *through_equals = duplicate(line.typed, equals + 1 - line.typed);
        offer_values(typed_flag, through_equals);
    } else if (flags->subject_count > 0 && line.typed[0] != '-') {
        offer_subjects(flags);
    } else {
        offer_flags(flags);
    }
}

static void offer_first_word(void) {
    if (line.typed[0] == '-') {
        offer("--", slice_of("help"), "list the commands");
        offer("--", slice_of("version"), "print the version");
        offer("--", slice_of("man"), "print the man page");
    } else {
        for (int i = 0; i < COMMAND_COUNT; i++) offer("", slice_of(COMMANDS[i]->name), COMMANDS[i]->summary);
    }
}

bool print_completions(char **words) {
    int count = 0;
    while (words[count]) count++;
    line.typed = count > 0 ? words[count - 1] : "";
    if (count <= 1) {
        offer_first_word();
        return true;
    }
    line.previous = words[count - 2];
    const Command *command = find_command(words[0]);
    if (!command) return true;
    char *subject = count > 2 ? words[1] : NULL; // not while it is still being typed
    describe_command(command, (char *[]){subject, NULL}, offer_arguments);
    return !line.wants_file;
}
