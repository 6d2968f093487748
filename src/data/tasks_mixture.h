// Upstream's mixture of tasks for fine-tuning.
#pragma once

#include "data/chats.h"

typedef struct {
    const ChatTask *task;
    const char *split;
    int64_t epochs;
    size_t max_rows; // 0 for all
} MixtureEntry;

// Downloads what is missing, and adds the paths of all that it reads to `files`. The order is Python's shuffle for that
// seed of each task's shuffled rows.
bool mixture_read(Chats *chats, const MixtureEntry *entries, int count, const Tokenizer *tokenizer, int64_t row_length,
                  uint64_t seed, Strings *files);
