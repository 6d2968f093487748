// Conversations for supervised fine-tuning. chats.c tokenizes them once and holds them in memory, and chats_packing.c
// packs them into rows. Only the assistant's tokens are trained on, which each token's loss mask records.
#pragma once

#include "data/dataset_folder.h"
#include "data/rows.h"
#include "data/tasks.h"
#include "os/memory_info.h"
#include "os/pool.h"
#include "tokenizer/tokenizer.h"

// One conversation: a range of Chats.tokens.
typedef struct {
    size_t begin;
    int32_t size;
    int32_t file; // which of the files that were added it came from
} Chat;

// A data set of conversations. Start from {0}, or from {.pool = pool} to tokenize on several threads.
typedef struct {
    Pool *pool;
    const DataReading *reading; // of a user's own files; may be NULL
    int32_t file_count;
    Ints tokens; // of all conversations, end to end, each made by masked_token()
    ARRAY(Chat) chats;
    int64_t cut;      // conversations that were longer than a row, and lost their ends
    int64_t skipped;  // conversations with no token to train on within a row
    bool is_shuffled; // already, so the first epoch keeps the order
    MemoryBudget memory;
} Chats;

// A token's id and its loss mask, 0 or 1, share a word. That halves the memory that a data set takes.
static inline int32_t masked_token(int32_t id, int32_t loss_mask) { return id * 2 + loss_mask; }
static inline int32_t masked_token_id(int32_t token) { return token / 2; }
static inline int32_t masked_token_loss_mask(int32_t token) { return token % 2; }

// ---- Reading ----

// Reads a user's own files: chats_add_file for each, and then chats_drop_skipped.
bool chats_read(Chats *chats, const Strings *files, const Tokenizer *tokenizer, int64_t row_length);
// Adds one Chat for each record that is not odd, and for a pair its chosen and then its rejected one. A conversation
// with nothing to train on within a row gets a size of 0, so that for upstream's tasks indices still match records.
bool chats_add_file(Chats *chats, const char *path, const ChatTask *task, const Tokenizer *tokenizer,
                    int64_t row_length);
bool chats_drop_skipped(Chats *chats, int64_t row_length); // fails if no conversation is left
void chats_free(Chats *chats);

// ---- Validation (chats_validation.c) ----

// Moves 5% of the conversations, up to about `max_tokens`, to `held_out`, each with its copies. At least one stays.
void chats_draw_hold_out(Chats *chats, uint64_t seed, int64_t max_tokens, Chats *held_out); // at random, of every file

// Leaves out of `training` what is in `held_out` too, and says so. If that would be everything, it empties `held_out`
// instead, for the caller to hold some out. The partners are the other halves of pairs, or NULL.
void drop_overlap(Chats *training, Chats *held_out, Chats *training_partners, Chats *held_out_partners,
                  Purpose purpose);

// The steps of those, for data sets whose conversations belong together. `marks` has a flag for each conversation.
bool *chats_draw(const Chats *chats, uint64_t seed, int64_t max_tokens); // new marks
void chats_move(Chats *chats, const bool *marks, Chats *to);             // `to` may be NULL, to drop them
void chats_add_copy(Chats *to, const Chats *from, Chat chat);

// ---- Showing (chats_show.c) ----

// Prints a conversation as the model sees it, with what is trained on between ⟦ and ⟧. `title` is such as "An example".
void chats_show(const Chats *chats, size_t index, const Tokenizer *tokenizer, const char *title);

// ---- Packing ----

// Rows of whole conversations, shuffled by the seed for each epoch. They go on for ever unless `one_pass`.
// `rows_per_pass`, if not NULL, gets the number of rows in the first epoch. The source borrows `chats`.
RowSource *pack_chats(const Chats *chats, int64_t length, uint64_t seed, bool one_pass, int64_t *rows_per_pass);
