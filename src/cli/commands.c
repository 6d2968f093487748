// Lists the commands, and finds one by its name.
#include "cli/commands.h"

#include "cli/suggest.h"

const Command *const COMMANDS[] = {
    &dataset_command,  &tok_train_command, &tok_eval_command, &base_train_command, &base_eval_command,
    &chat_sft_command, &chat_dpo_command,  &chat_rl_command,  &chat_eval_command,  &report_command,
    &chat_command,     &serve_command,     &tokenize_command, &score_command,      &generate_command,
    &export_command,   &devices_command,   &install_command,  &plan_command,       &bench_command,
};
const int COMMAND_COUNT = COUNT_OF(COMMANDS);

void print_commands(FILE *stream) {
    fputs("nanochat: " PROGRAM_SUMMARY "\n\nUsage: nanochat COMMAND [FLAGS]\n\n", stream);
    for (int i = 0; i < COMMAND_COUNT; i++) fprintf(stream, "  %-12s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fputs("\n`nanochat COMMAND --help` lists a command's flags, with an example.\n"
          "`nanochat --version` prints the version, and `nanochat --man | man -l -` shows the manual.\n",
          stream);
}

static bool fail_unknown_command(const char *name) {
    Suggestion suggestion = {.word = slice_of(name)};
    for (int i = 0; i < COMMAND_COUNT; i++) suggest(&suggestion, slice_of(COMMANDS[i]->name));
    suggest(&suggestion, slice_of("--version"));
    suggest(&suggestion, slice_of("--help"));
    if (!suggestion.nearest.data) return fail_usage("unknown command \"%s\"; see `nanochat --help`", name);
    return fail_usage("unknown command \"%s\"; did you mean %s?", name, suggestion.nearest.data);
}

const Command *find_command(char *name) {
    underscores_to_dashes(name);
    if (strcmp(name, "chat-cli") == 0) return &chat_command; // upstream's name for it
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(name, COMMANDS[i]->name) == 0) return COMMANDS[i];
    fail_unknown_command(name);
    return NULL;
}

void describe_command(const Command *command, char **arguments, void (*describe)(const Flags *flags)) {
    Flags flags = {.command = command, .arguments = arguments, .describe = describe};
    command->run(&flags);
    free(flags.declared.items);
}
