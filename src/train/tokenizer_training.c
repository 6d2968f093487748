#include "train/tokenizer_training.h"

#include "os/progress.h"
#include "tokenizer/trainer.h"

// As upstream does, this stops after the document that passes the limit.
static bool count_corpus(BpeTrainer *trainer, Documents *documents, TokenizerOptions options, int64_t *characters) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Progress progress = progress_start(0, 0);
    progress.shown = progress.started;
    do {
        if (!documents_read(documents, &batch)) return false;
        size_t used = 0;
        for (size_t taken; used < batch.count && *characters <= options.max_characters; used++) {
            batch.documents[used].size = utf8_take(batch.documents[used], options.document_cap, &taken);
            *characters += (int64_t)taken;
        }
        if (!bpe_trainer_count(trainer, batch.documents, used)) return false;
        progress_show(&progress, *characters + 1, "read %.1fM characters", (double)*characters / 1e6);
    } while (batch.count && *characters <= options.max_characters);
    return true;
}

Tokenizer *train_tokenizer(const Corpus *corpus, TokenizerOptions options, int64_t *characters_read) {
    Pool *pool = pool_new((int)options.threads);
    BpeTrainer *trainer = bpe_trainer_new(pool);
    Documents *documents =
        documents_open(span_of_files(&corpus->files, 0, corpus->training_files), options.document_cap);
    *characters_read = 0;
    bool ok = trainer && count_corpus(trainer, documents, options, characters_read) &&
              (*characters_read || fail("%s holds no text", corpus->files.items[0]));
    Tokenizer *tokenizer = ok ? bpe_trainer_finish(trainer, (int32_t)options.vocab_size) : NULL;
    documents_close(documents);
    bpe_trainer_free(trainer);
    pool_free(pool);
    return tokenizer;
}
