// Tells a shell how a command line may go on. The scripts in packaging/ ask for it as `nanochat --complete WORD...`.
#pragma once

#include <stdbool.h>

// The last of the words is the one being typed. Prints a line for each way to finish it: the whole word, and perhaps a
// tab and its meaning. False if the shell should offer file names instead.
bool print_completions(char **words);
