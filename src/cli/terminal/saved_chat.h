// A session's chat in a file. That is {"messages": [...]}, as the chat page exports it and `chat-sft --data` reads it.
#pragma once

#include "cli/terminal/session.h"

bool save_chat(Session *session, const char *path); // it writes over no file but the session's own
bool load_chat(Session *session, const char *path); // if it fails, the session is as it was
