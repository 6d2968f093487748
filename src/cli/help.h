// A command's --help, written from the flags that it declares.
#pragma once

#include "cli/flags.h"

bool asks_for_help(char **arguments); // whether --help or -h is among them
void print_help(const Flags *flags);

// The two columns of a flag's line, which the man page uses too. The caller frees them.
char *flag_usage(const Flag *flag);   // such as "--top-k, -k N"
char *flag_meaning(const Flag *flag); // its help, and its default
