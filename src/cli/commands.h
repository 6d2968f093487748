// The table of the program's commands. Each is defined in its own file in commands/.
#pragma once

#include "cli/flags.h"

#define PROGRAM_SUMMARY "train a small language model and talk to it"

// From text to a chat model.
extern const Command dataset_command, tok_train_command, tok_eval_command, base_train_command, base_eval_command,
    chat_sft_command, chat_dpo_command, chat_rl_command, chat_eval_command, report_command;
// Using a model.
extern const Command chat_command, serve_command, tokenize_command, score_command, generate_command, export_command;
// Hardware and speed.
extern const Command devices_command, install_command, plan_command, bench_command;

extern const Command *const COMMANDS[]; // in the order of the help
extern const int COMMAND_COUNT;

void print_commands(FILE *stream);
// Turns each `_` of `name` into `-`. If there is no such command, it returns NULL, and the error suggests one.
const Command *find_command(char *name);
// Has the command declare its flags, and hands them to `describe`. `arguments` ends in NULL, and may name a subject.
void describe_command(const Command *command, char **arguments, void (*describe)(const Flags *flags));
