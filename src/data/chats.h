// Conversations for fine-tuning: rendered once, held in memory, and packed whole into rows.
#pragma once

#include "data/rows.h"
#include "data/tasks.h"
#include "os/memory_info.h"
#include "os/pool.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    size_t begin;
    int32_t size;
} Chat;

// Start from {0}, or from {pool} to render on several threads.
typedef struct {
    Pool *pool;
    Ints tokens; // each is its id times two, plus one if it is trained on
    ARRAY(Chat) chats;
    int64_t cut, skipped; // those longer than a row; those with nothing to learn from, once cut
    bool is_shuffled;     // so that the first pass keeps their order
    MemoryBudget memory;
} Chats;

bool chats_read(Chats *chats, const Strings *files, const Tokenizer *tokenizer, int64_t row_length);
// The same in two parts. Until the second, a skipped conversation keeps its place, with a size of 0.
bool chats_add_file(Chats *chats, const char *path, const ChatTask *task, const Tokenizer *tokenizer,
                    int64_t row_length);
bool chats_drop_skipped(Chats *chats, int64_t row_length); // that none is left is an error
void chats_free(Chats *chats);
// Moves the last 5%, up to `max_tokens`, to `held_out`. At least one conversation stays.
void chats_hold_out(Chats *chats, int64_t max_tokens, Chats *held_out);

// Each pass is shuffled by the seed. `rows_per_pass`, if not NULL, gets the first pass's size. It borrows `chats`.
RowSource *pack_chats(const Chats *chats, int64_t length, uint64_t seed, bool one_pass, int64_t *rows_per_pass);
