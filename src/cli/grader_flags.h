// The flags that choose how chat-eval and chat-rl grade replies to the user's own problems.
#pragma once

#include "cli/flags.h"
#include "eval/grader.h"

void declare_grader(Flags *flags, Grader *grader);
bool check_grader(const Flags *flags, Grader grader, const Strings *data); // refuses flags that contradict each other
