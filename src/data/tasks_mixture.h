// A mixture is several tasks shuffled into one data set for fine-tuning, as by upstream's TaskMixture.
#pragma once

#include "data/chats.h"

typedef struct {
    const ChatTask *task;
    const char *split; // such as "train" or "test"
    int64_t epochs;    // how many times each of its conversations is in the mixture
    size_t max_rows;   // how many of its records to take; 0 for all
} MixtureEntry;

// Reads the mixture into `chats`, in the order that upstream gives it for that seed. Downloads what is missing, and
// adds the paths of all that it reads to `files`.
bool mixture_read(Chats *chats, const MixtureEntry *entries, int count, const Tokenizer *tokenizer, int64_t row_length,
                  uint64_t seed, Strings *files);
