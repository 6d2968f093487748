// Trains a BPE tokenizer, as upstream's rustbpe does. It counts how often each piece of the text occurs, and then
// learns merges from those counts (merges.h).
#pragma once

#include "os/pool.h"
#include "tokenizer/tokenizer.h"

typedef struct BpeTrainer BpeTrainer;

BpeTrainer *bpe_trainer_new(Pool *pool);
void bpe_trainer_free(BpeTrainer *trainer);

// Counts the documents' pieces on the pool's threads. Only the counts are kept.
bool bpe_trainer_count(BpeTrainer *trainer, const Slice *documents, size_t count);
// The vocabulary is the 256 bytes, the learned tokens, and nanochat's special tokens. It comes out smaller than asked
// if the text runs out of pairs.
Tokenizer *bpe_trainer_finish(BpeTrainer *trainer, int32_t vocab_size);
