// A command's --help.
#pragma once

#include "cli/flags.h"

bool asks_for_help(char **arguments);
void print_help(const Flags *flags);

// The caller frees these.
char *flag_usage(const Flag *flag);   // as in "--top-k, -k N"
char *flag_meaning(const Flag *flag); // with its default
