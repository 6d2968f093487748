// What --help prints.
#pragma once

#include "cli/flags.h"

#define PROGRAM_SUMMARY "train a small language model and talk to it"

void print_commands(FILE *stream);
void print_help(const Flags *flags);

// The caller frees these.
char *flag_usage(const Flag *flag);   // as in "--top-k, -k N"
char *flag_meaning(const Flag *flag); // with its default
