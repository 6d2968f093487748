// Learns a BPE vocabulary: the most frequent pair merges first, and on a tie the smallest pair of ids.
#pragma once

#include "os/pool.h"
#include "tokenizer/tokenizer.h"

typedef struct BpeTrainer BpeTrainer;

BpeTrainer *bpe_trainer_new(Pool *pool);
void bpe_trainer_free(BpeTrainer *trainer);

// Counts the documents' pieces on the pool. Only the counts are kept.
bool bpe_trainer_count(BpeTrainer *trainer, const Slice *documents, size_t count);
// The vocabulary comes out smaller than asked if the text runs out of pairs.
Tokenizer *bpe_trainer_finish(BpeTrainer *trainer, int32_t vocab_size);
