// Paths that come from environment variables, where no shell may have expanded them: a Dockerfile's ENV, a systemd
// unit, a .env file, or a value in quotes.
#pragma once

// Replaces a leading ~ with the home folder, and $NAME or ${NAME} with that variable if it is set, as Python's
// expanduser and expandvars do. The caller frees it.
char *expand_path(const char *path);
