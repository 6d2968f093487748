// Feeds a corpus's documents to the BPE trainer, up to a limit on their characters.
#include "train/tokenizer_training.h"

#include "os/progress.h"
#include "tokenizer/trainer.h"

// Cuts the batch's documents to the cap, and returns how many to use. As upstream does, this stops after the document
// that passes the limit.
static size_t take_documents(DocumentBatch *batch, TokenizerOptions options, int64_t *characters) {
    size_t used = 0;
    while (used < batch->count && *characters <= options.max_characters) {
        Slice *document = &batch->documents[used];
        size_t document_characters;
        document->size = utf8_take(*document, options.document_cap, &document_characters);
        *characters += (int64_t)document_characters;
        used++;
    }
    return used;
}

static bool count_corpus(BpeTrainer *trainer, Documents *documents, TokenizerOptions options, int64_t *characters) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Progress progress = progress_start(0, 0);
    progress.shown = progress.started; // so that a small corpus prints nothing
    do {
        if (!documents_read(documents, &batch)) return false;
        size_t used = take_documents(&batch, options, characters);
        if (!bpe_trainer_count(trainer, batch.documents, used)) return false;
        progress_show(&progress, *characters + 1, "read %.1fM characters", (double)*characters / 1e6);
    } while (batch.count && *characters <= options.max_characters);
    return true;
}

static Tokenizer *learn(BpeTrainer *trainer, const Corpus *corpus, TokenizerOptions options, int64_t *characters) {
    Span training = corpus_training_text(corpus);
    Documents *documents = documents_open(training, options.document_cap);
    bool counted = count_corpus(trainer, documents, options, characters);
    documents_close(documents);
    if (!counted) return NULL;
    if (*characters == 0) return fail_null("%s holds no text", corpus->files.items[0]);
    return bpe_trainer_finish(trainer, (int32_t)options.vocab_size);
}

Tokenizer *train_tokenizer(const Corpus *corpus, TokenizerOptions options, int64_t *characters_read) {
    *characters_read = 0;
    Pool *pool = pool_new((int)options.threads);
    BpeTrainer *trainer = bpe_trainer_new(pool);
    Tokenizer *tokenizer = trainer ? learn(trainer, corpus, options, characters_read) : NULL;
    bpe_trainer_free(trainer);
    pool_free(pool);
    if (!tokenizer && error_kind() == ERROR_MEMORY) return fail_null("%s: lower --max-chars", error_message());
    return tokenizer;
}

static Tokenizer *learn_from_passages(BpeTrainer *trainer, const Slices *passages, int64_t vocab_size) {
    for (size_t done = 0; done < passages->count; done += DOCUMENT_BATCH)
        if (!bpe_trainer_count(trainer, passages->items + done, MIN(passages->count - done, DOCUMENT_BATCH)))
            return NULL;
    return bpe_trainer_finish(trainer, (int32_t)vocab_size);
}

Tokenizer *train_tokenizer_on_sample(const Survey *survey, int64_t vocab_size, int64_t threads) {
    enum { BYTES_FOR_EACH_TOKEN = 1000 }; // the rarest tokens then occur some tens of times
    Slices passages = {0};
    survey_sample(survey, BYTES_FOR_EACH_TOKEN * (double)vocab_size, &passages);
    Pool *pool = pool_new((int)threads);
    BpeTrainer *trainer = bpe_trainer_new(pool);
    Tokenizer *tokenizer = trainer ? learn_from_passages(trainer, &passages, vocab_size) : NULL;
    bpe_trainer_free(trainer);
    pool_free(pool);
    free(passages.items);
    if (!tokenizer && error_kind() == ERROR_MEMORY)
        return fail_null("%s: first run `nanochat tok-train`, with a low --max-chars", error_message());
    return tokenizer;
}
