// Prints the man page in roff: a fixed opening, a section for each command, and a fixed closing.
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
    "It also runs and fine-tunes Llama, Qwen, Gemma, SmolLM and GPT-2 models from Hugging Face.\n"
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

// roff would turn hyphens and quotes into typographic ones, which break a command that is pasted into a shell.
static void print_escaped(char character) {
    switch (character) {
    case '-': fputs("\\-", stdout); break;
    case '\'': fputs("\\(aq", stdout); break;
    case '`': fputs("\\(ga", stdout); break;
    case '\\': fputs("\\e", stdout); break;
    default: putchar(character);
    }
}

// `markup` is roff, and `text` is plain. The \& between them keeps a leading dot from being read as a roff request.
static void print_line(const char *markup, const char *text) {
    printf("%s\\&", markup);
    for (const char *at = text; *at; at++) print_escaped(*at);
    putchar('\n');
}

static void print_flag(const Flag *flag) {
    AUTO_FREE char *usage = flag_usage(flag);
    AUTO_FREE char *meaning = flag_meaning(flag);
    print_line(".TP\n.B ", usage);
    print_line("", meaning);
}

// A command with subjects has no flags of its own. Each subject gets a section after it.
static void print_section(const Flags *flags) {
    print_line(".SS nanochat ", flags->command->name);
    print_line("", flags->command->summary);
    print_line(".IP\n", flags->command->example);
    if (flags->subject_count > 0) {
        for (int i = 0; i < flags->subject_count; i++)
            describe_command(&flags->subjects[i], flags->arguments, print_section);
    } else {
        for (size_t i = 0; i < flags->declared.count; i++) print_flag(&flags->declared.items[i]);
    }
}

void print_manual(void) {
    char *no_arguments[] = {NULL};
    fputs(OPENING, stdout);
    for (int i = 0; i < COMMAND_COUNT; i++) describe_command(COMMANDS[i], no_arguments, print_section);
    fputs(CLOSING, stdout);
}
