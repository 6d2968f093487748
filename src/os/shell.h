// Runs a user's shell command as a filter: text in, text out.
#pragma once

#include "base/text.h"

// Runs `command` with /bin/sh, gives it `input` as its standard input, and appends its standard output to `output`. Its
// standard error is ours. It fails unless the command exits with 0 within the time, having printed at most a megabyte.
// A command that is too slow is killed with all that it started, as it is when interrupted() turns true. Any thread may
// call this.
bool shell_filter(const char *command, Slice input, double max_seconds, Text *output);
