// The program's commands. Each has a file in this folder.
#pragma once

#include "cli/flags.h"

#define PROGRAM_SUMMARY "train a small language model and talk to it"

extern const Command dataset_command, tok_train_command, tok_eval_command, base_train_command, base_eval_command,
    chat_sft_command, chat_rl_command, chat_eval_command, report_command, chat_command, serve_command, tokenize_command,
    score_command, generate_command, export_command, devices_command, install_command, plan_command, bench_command;

extern const Command *const COMMANDS[]; // in the order of the help
extern const int COMMAND_COUNT;

void print_commands(FILE *stream);
const Command *find_command(char *name); // or NULL, with a suggestion. It turns the name's `_` into `-`
// Has the command declare its flags, and hands them to `describe`. Of the arguments, only a subject counts.
void describe_command(const Command *command, char **arguments, void (*describe)(const Flags *flags));
