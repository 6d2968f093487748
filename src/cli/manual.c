#include "cli/manual.h"

#include "cli/commands.h"
#include "cli/help.h"

static const char OPENING[] =
    ".TH NANOCHAT 1 \"\" \"nanochat " NANOCHAT_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\nnanochat \\- " PROGRAM_SUMMARY "\n"
    ".SH SYNOPSIS\n.B nanochat\n.IR COMMAND \" [\" FLAGS ]\n.br\n"
    ".B nanochat\n.BR \\-\\-help \" | \" \\-\\-version \" | \" \\-\\-man\n"
    ".SH DESCRIPTION\n"
    "Learns a tokenizer, pretrains, fine-tunes, evaluates and serves a chat model, on the CPU or through XLA.\n"
    "It also runs GPT-2 and Llama models from Hugging Face.\n"
    ".PP\nProgress and messages go to standard error.\n"
    "With\n.BR \\-\\-json ,\nstandard output is one JSON document.\n"
    ".SH COMMANDS\n";

static const char CLOSING[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B NANOCHAT_BASE_DIR\nHolds the tokenizer, checkpoints, shards and compiled programs; by default\n"
    ".IR \\(ti/.cache/nanochat .\n"
    ".TP\n.B XDG_DATA_HOME\nPlugins go in its folder\n.IR nanochat ;\nby default\n.IR \\(ti/.local/share .\n"
    ".TP\n.B NANOCHAT_DEVICE\nThe default for\n.BR \\-\\-device .\n"
    ".PP\n.I commands.md\nlists the rest.\n"
    ".SH EXIT STATUS\n0 for success, 1 for a failure, and 2 for a wrong call.\n"
    ".SH SEE ALSO\nThe pages in\n.I share/doc/nanochat/docs\nunder the prefix that it is installed in.\n";

// Plain, roff would make typographic hyphens and quotes of these, which a shell does not take.
static void print_line(const char *roff, const char *text) {
    printf("%s\\&", roff);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                             : *text == '\\' ? "\\e"
                                             : NULL;
        fputs(escape ? escape : (char[]){*text, '\0'}, stdout);
    }
    putchar('\n');
}

static void print_section(const Flags *flags) {
    print_line(".SS nanochat ", flags->command->name);
    print_line("", flags->command->summary);
    print_line(".IP\n", flags->command->example);
    for (int i = 0; i < flags->subject_count; i++)
        describe_command(&flags->subjects[i], flags->arguments, print_section);
    for (size_t i = 0; i < flags->declared.count && !flags->subject_count; i++) {
        AUTO_FREE char *usage = flag_usage(&flags->declared.items[i]);
        AUTO_FREE char *meaning = flag_meaning(&flags->declared.items[i]);
        print_line(".TP\n.B ", usage);
        print_line("", meaning);
    }
}

void print_manual(void) {
    fputs(OPENING, stdout);
    for (int i = 0; i < COMMAND_COUNT; i++) describe_command(COMMANDS[i], (char *[]){NULL}, print_section);
    fputs(CLOSING, stdout);
}
