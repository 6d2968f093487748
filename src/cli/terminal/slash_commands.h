// The commands that a person can type in place of a message, such as /help.
#pragma once

#include "cli/terminal/session.h"

// Whether the text's first word is a slash and a name, known or not. A path such as /etc/hosts is none.
bool looks_like_command(Slice text);
bool is_known_command(Slice text); // and nothing else

typedef enum {
    COMMAND_DONE,   // or refused, and the person has been told why
    COMMAND_LEAVES, // the chat is over
    COMMAND_FAILED, // the device did, and there is an error
} CommandOutcome;
CommandOutcome run_slash_command(Session *session, const char *text);
