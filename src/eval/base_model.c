#include "eval/base_model.h"

#include <math.h>

#include "data/corpus.h"
#include "data/files.h"
#include "data/packing.h"
#include "eval/score.h"
#include "os/progress.h"

enum { CPU_BATCH_TOKENS = 2048, ACCELERATOR_BATCH_TOKENS = 8192 };

// Otherwise a run that held out less than we would is measured on text that it was trained on.
static bool divide_as_trained(const Corpus *corpus, const json_t *meta, Span *spans, const char **packing) {
    const char *fingerprint, *packed;
    json_int_t end[3];
    Strings files = {corpus->files.items, corpus->training_files, 0};
    if (json_unpack((json_t *)meta, "{s:{s:{s:s, s:s, s:[III]}}}", "recipe", "data", "files", &fingerprint, "packing",
                    &packed, "end", &end[0], &end[1], &end[2]) ||
        strcmp(fingerprint, files_fingerprint(&files).hex) != 0)
        return false;
    if (!*packing) *packing = packed;
    if (corpus->training_files < corpus->files.count || (uint64_t)end[0] > files.count || end[1] < 0 || end[2] < 0)
        return false;
    spans[0] = spans[1] = span_of_files(&corpus->files, 0, files.count);
    spans[0].end = spans[1].begin = (DataPosition){end[0], end[1], end[2]};
    return true;
}

static bool measure_spans(const Model *model, const Tokenizer *tokenizer, const BpbOptions *options, const Span *spans,
                          Packing packing, json_t **splits) {
    int64_t length = options->length ? options->length : model->config.context;
    int64_t max_rows = MAX(1, options->tokens / length);
    int64_t rows = MAX(1, (model->device->is_accelerator ? ACCELERATOR_BATCH_TOKENS : CPU_BATCH_TOKENS) / length);
    rows = MIN(options->rows ? options->rows : rows, divide_up(max_rows, model->device->replicas));
    Program *scorer = compile_scorer(model, rows, length);
    Pool *pool = pool_new((int)options->threads);
    double bpb[] = {NAN, NAN};
    bool ok = scorer;
    for (int i = 0; i < 2 && ok; i++) {
        if (!memcmp(&spans[i].begin, &spans[i].end, sizeof(DataPosition))) continue;
        RowSource *source = pack_documents(spans[i], tokenizer, pool, packing, length, true);
        ok = bits_per_byte(scorer, source, max_rows, tokenizer, &bpb[i]);
        rows_close(source);
    }
    pool_free(pool);
    program_free(scorer);
    if (ok) *splits = json_pack("{s:o, s:o}", "train", json_from_double(bpb[0]), "val", json_from_double(bpb[1]));
    return ok;
}

bool measure_splits(const Model *model, const Tokenizer *tokenizer, const json_t *meta, const BpbOptions *options,
                    json_t **splits) {
    *splits = NULL;
    if (options->length > model->config.context)
        return fail_usage("--max-seq-len is longer than the model's context of %lld", (long long)model->config.context);
    AUTO(corpus_close) Corpus corpus = {0};
    if (!options->data.count && options->validation_data.count) {
        if (!find_data_files(&options->validation_data, &corpus.files)) return false;
    } else if (!corpus_open(&corpus, &options->data, &options->validation_data)) {
        if (!options->data.count) note("Skipping bits per byte: %s", error_message());
        return !options->data.count;
    }
    Span spans[2];
    const char *packing = options->packing;
    if (!divide_as_trained(&corpus, meta, spans, &packing) &&
        !corpus_divide(&corpus, tokenizer, options->tokens, &spans[0], &spans[1]))
        return false;
    bool crops = packing ? !strcmp(packing, "crop") : corpus.is_shards;
    return measure_spans(model, tokenizer, options, spans, crops ? PACKING_CROP : PACKING_SPLIT, splits);
}
