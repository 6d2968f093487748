// Opens a corpus, divides and packs it as training did, and measures the bits per byte of each split.
#include "eval/base_model.h"

#include <math.h>

#include "data/corpus.h"
#include "data/files.h"
#include "data/packing.h"
#include "eval/score.h"
#include "os/progress.h"

enum { CPU_BATCH_TOKENS = 2048, ACCELERATOR_BATCH_TOKENS = 8192 }; // for each device, unless the user chooses

typedef enum { SPLIT_TRAINING, SPLIT_VALIDATION, SPLIT_COUNT } Split;

// What a checkpoint records of how its run used the corpus.
typedef struct {
    const char *packing;
    DataPosition end; // of the training text
} TrainedOn;

// Returns false, which is no error, unless the metadata is that of a run on the corpus's training files.
static bool find_trained_on(const Corpus *corpus, const json_t *meta, TrainedOn *trained) {
    const char *fingerprint;
    json_int_t file;
    json_int_t document;
    json_int_t byte;
    if (json_unpack((json_t *)meta, "{s:{s:{s:s, s:s, s:[III]}}}", "recipe", "data", "files", &fingerprint, "packing",
                    &trained->packing, "end", &file, &document, &byte) != 0)
        return false;
    trained->end = (DataPosition){.file = file, .document = document, .byte = byte};
    Strings training_files = {.items = corpus->files.items, .count = corpus->training_files};
    return !strcmp(fingerprint, files_fingerprint(&training_files).hex);
}

// Divides the corpus where the run did. If the run held out less than corpus_divide would now, the validation text
// would otherwise include text that it trained on. Returns false, which is no error, if the run's cut does not apply.
static bool divide_as_trained(const Corpus *corpus, DataPosition cut, Span *spans) {
    bool has_validation_files = corpus->training_files < corpus->files.count;
    bool is_in_corpus = cut.file >= 0 && (size_t)cut.file <= corpus->files.count && cut.document >= 0 && cut.byte >= 0;
    if (has_validation_files || !is_in_corpus) return false;
    Span all = span_of_files(&corpus->files, 0, corpus->files.count);
    spans[SPLIT_TRAINING] = (Span){.files = all.files, .begin = all.begin, .end = cut};
    spans[SPLIT_VALIDATION] = (Span){.files = all.files, .begin = cut, .end = all.end};
    return true;
}

static bool is_empty(Span span) {
    return span.begin.file == span.end.file && span.begin.document == span.end.document &&
           span.begin.byte == span.end.byte;
}

static int64_t rows_per_device(const Device *device, const BpbOptions *options, int64_t length, int64_t max_rows) {
    int64_t batch_tokens = device->is_accelerator ? ACCELERATOR_BATCH_TOKENS : CPU_BATCH_TOKENS;
    int64_t rows = options->rows ? options->rows : MAX(1, batch_tokens / length);
    return MIN(rows, divide_up(max_rows, device->replicas));
}

static bool measure_spans(const Model *model, const Tokenizer *tokenizer, const BpbOptions *options, const Span *spans,
                          Packing packing, json_t **splits) {
    int64_t length = options->length ? options->length : config_default_row(&model->config);
    int64_t max_rows = MAX(1, options->tokens / length);
    Program *scorer = compile_scorer(model, rows_per_device(model->device, options, length, max_rows), length);
    if (!scorer) return false;

    Pool *pool = pool_new((int)options->threads);
    double bpb[SPLIT_COUNT] = {NAN, NAN};
    bool ok = true;
    for (Split split = SPLIT_TRAINING; split < SPLIT_COUNT && ok; split++) {
        if (is_empty(spans[split])) continue;
        RowSource *source = pack_documents(spans[split], tokenizer, pool, packing, length, true);
        ok = bits_per_byte(scorer, source, max_rows, tokenizer, &bpb[split]);
        rows_close(source);
    }
    pool_free(pool);
    program_free(scorer);
    if (!ok) return false;
    *splits = json_pack("{s:o, s:o}", "train", json_from_double(bpb[SPLIT_TRAINING]), "val",
                        json_from_double(bpb[SPLIT_VALIDATION]));
    return true;
}

static Packing choose_packing(const char *name, const Corpus *corpus) {
    bool crops = name ? !strcmp(name, "crop") : corpus->is_shards;
    return crops ? PACKING_CROP : PACKING_SPLIT;
}

bool measure_splits(const Model *model, const Tokenizer *tokenizer, const json_t *meta, const BpbOptions *options,
                    json_t **splits) {
    *splits = NULL;
    if (options->length > model->config.context)
        return fail_usage("--max-seq-len is longer than the model's context of %lld", (long long)model->config.context);

    AUTO(corpus_close) Corpus corpus = {0};
    bool is_validation_only = !options->data.count && options->validation_data.count;
    if (is_validation_only) {
        if (!find_data_files(&options->validation_data, &corpus.files)) return false;
    } else if (!corpus_open(&corpus, &options->data, &options->validation_data)) {
        if (options->data.count) return false;
        note("Skipping bits per byte: %s", error_message());
        return true;
    }

    Span spans[SPLIT_COUNT];
    const char *packing = options->packing;
    bool is_divided = false;
    TrainedOn trained;
    if (find_trained_on(&corpus, meta, &trained)) {
        if (!packing) packing = trained.packing;
        is_divided = divide_as_trained(&corpus, trained.end, spans);
    }
    if (!is_divided &&
        !corpus_divide(&corpus, tokenizer, options->tokens, &spans[SPLIT_TRAINING], &spans[SPLIT_VALIDATION]))
        return false;
    return measure_spans(model, tokenizer, options, spans, choose_packing(packing, &corpus), splits);
}
