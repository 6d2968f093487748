#include "data/corpus.h"

#include <math.h>

#include "data/files.h"

static const double HELD_OUT_SHARE = 0.05;

bool corpus_open(Corpus *corpus, const Strings *paths, const Strings *validation_paths) {
    *corpus = (Corpus){.is_shards = !paths->count};
    if (!(corpus->is_shards ? find_shards(&corpus->files) : find_data_files(paths, &corpus->files))) return false;
    bool last_validates = corpus->is_shards && corpus->files.count > 1 && !validation_paths->count;
    corpus->training_files = corpus->files.count - last_validates;
    return find_data_files(validation_paths, &corpus->files);
}

void corpus_close(Corpus *corpus) { strings_free(&corpus->files); }

typedef struct {
    DataPosition place;
    int64_t bytes_before; // in its file
} Landmark;

typedef struct {
    ARRAY(Landmark) batches;
    int64_t bytes;
    double bytes_per_token;
} Survey;

static void survey_free(Survey *survey) { free(survey->batches.items); }

static bool survey_file(const Corpus *corpus, size_t file, const Tokenizer *tokenizer, Survey *survey) {
    enum { SAMPLE_CHARACTERS = 2000 };
    Documents *documents = documents_open(span_of_files(&corpus->files, file, file + 1), DOCUMENT_CAP);
    AUTO(document_batch_free) DocumentBatch batch = {0};
    AUTO(ints_free) Ints ids = {0};
    size_t sampled = 0;
    bool ok = true;
    do {
        PUSH(&survey->batches, (Landmark){documents_position(documents), survey->bytes});
        ok = documents_read(documents, &batch);
        survey->bytes += (int64_t)batch.bytes.count;
        for (size_t i = 0; ok && survey->batches.count == 1 && i < batch.count; i++) {
            Slice sample = {batch.documents[i].data, utf8_take(batch.documents[i], SAMPLE_CHARACTERS, NULL)};
            sampled += sample.size;
            ok = tokenizer_encode(tokenizer, sample, &ids);
        }
    } while (ok && batch.count);
    documents_close(documents);
    survey->bytes_per_token = ids.count ? (double)sampled / (double)ids.count : 1;
    return ok;
}

// The place `held` bytes before the end of the surveyed file, moved back to the start of its document if that is near.
static bool locate(const Corpus *corpus, const Survey *survey, int64_t held, DataPosition *cut) {
    int64_t wanted = survey->bytes - held;
    const Landmark *landmark = survey->batches.items + survey->batches.count - 1;
    while (landmark->bytes_before > wanted) landmark--;
    // Null rows count as documents without appearing in batches, so take them one at a time.
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Span span = {&corpus->files, landmark->place, landmark->place};
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok = true;
    for (int64_t at = landmark->bytes_before; ok && at <= wanted; at += (int64_t)batch.bytes.count) {
        *cut = span.end;
        cut->byte = wanted - at;
        span.end.document++;
        documents_extend(documents, span.end);
        ok =
            documents_read(documents, &batch) && (documents_position(documents).file == cut->file ||
                                                  fail("%s changed while it was read", corpus->files.items[cut->file]));
    }
    documents_close(documents);
    if (cut->byte <= held / 4) cut->byte = 0;
    while (ok && cut->byte && batch.count && utf8_is_continuation(batch.documents[0].data[cut->byte])) cut->byte--;
    return ok;
}

// Sizes on disk weigh the files against each other, so that only the last ones need reading.
static bool find_cut(const Corpus *corpus, const Tokenizer *tokenizer, double tokens, DataPosition *cut) {
    double disk_bytes = 0;
    for (size_t file = 0; file < corpus->files.count; file++)
        disk_bytes += HELD_OUT_SHARE * (double)file_size(corpus->files.items[file]);
    for (size_t file = corpus->files.count; file--;) {
        AUTO(survey_free) Survey survey = {0};
        if (!survey_file(corpus, file, tokenizer, &survey)) return false;
        double size = (double)file_size(corpus->files.items[file]), text = (double)survey.bytes;
        double held = ceil(fmin(disk_bytes / size * text, tokens * survey.bytes_per_token));
        if (survey.bytes && (held < text || !file))
            return locate(corpus, &survey, (int64_t)fmax(1, fmin(held, text)), cut);
        disk_bytes -= size;
        tokens -= text / survey.bytes_per_token;
    }
    return fail("%s holds no text", corpus->files.items[0]);
}

bool corpus_divide(const Corpus *corpus, const Tokenizer *tokenizer, int64_t max_tokens, Span *training,
                   Span *validation) {
    *training = span_of_files(&corpus->files, 0, corpus->training_files);
    *validation = span_of_files(&corpus->files, corpus->training_files, corpus->files.count);
    if (corpus->training_files < corpus->files.count || max_tokens <= 0) return true;
    if (!find_cut(corpus, tokenizer, (double)max_tokens, &training->end)) return false;
    validation->begin = training->end;
    return true;
}
