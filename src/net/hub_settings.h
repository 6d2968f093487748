// The environment variables of Hugging Face's own client, with the meanings that it gives them.
#pragma once

#include <stdbool.h>

bool is_offline(void);
long stall_seconds(bool is_download); // how long a silent server is waited for

// The caller frees each of these.
char *hub_url(const char *path);
char *hub_cache_folder(void);
char *hub_token(void);        // NULL if there is none
char *hub_token_source(void); // the variable or the file that it comes from

char *first_word_of(const char *path); // NULL if the file is missing or holds none
