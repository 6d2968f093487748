// Reads every document once. Whenever the sample outgrows its limit, the half of it with the higher ranks is dropped.
#include "data/survey.h"

#include "base/random.h"
#include "data/held_out.h"
#include "os/progress.h"

enum { MAX_SAMPLE_BYTES = 64 << 20, BYTES_PER_ENTRY = 100, PASSAGE_BYTES = 4000 };
enum { COUNTED_BYTES = 200000 }; // are tokenized, to estimate the bytes in a token

typedef struct {
    Survey *survey;
    Random random;
    size_t sample_bytes; // in memory
} Sampler;

static void halve_sample(Sampler *sampler) {
    Survey *survey = sampler->survey;
    survey->sample_share /= 2;
    size_t kept = 0;
    for (size_t i = 0; i < survey->sample.count; i++) {
        SampledPassage *passage = &survey->sample.items[i];
        if (passage->rank < survey->sample_share) {
            survey->sample.items[kept++] = *passage;
            continue;
        }
        sampler->sample_bytes -= passage->text.capacity + BYTES_PER_ENTRY;
        text_free(&passage->text);
    }
    survey->sample.count = kept;
}

static void sample_document(Sampler *sampler, Slice rest) {
    Survey *survey = sampler->survey;
    while (rest.size) {
        Slice text = first_passage(rest, PASSAGE_BYTES);
        rest = (Slice){rest.data + text.size, rest.size - text.size};
        SampledPassage passage = {.rank = random_uniform(&sampler->random)};
        if (!survey->sample.count) passage.rank = 0; // so that no sample is empty
        if (passage.rank >= survey->sample_share) continue;
        text_append(&passage.text, text.data, text.size);
        PUSH(&survey->sample, passage);
        sampler->sample_bytes += passage.text.capacity + BYTES_PER_ENTRY;
        if (sampler->sample_bytes > MAX_SAMPLE_BYTES) halve_sample(sampler);
    }
}

static bool read_all(Documents *documents, Survey *survey) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Sampler sampler = {.survey = survey, .random = random_stream(0, 0)};
    Progress progress = progress_start(0, 0);
    progress.shown = progress.started; // so that a small corpus prints nothing
    for (;;) {
        if (!documents_read(documents, &batch)) return false;
        if (!batch.count) return true;
        for (size_t i = 0; i < batch.count; i++) sample_document(&sampler, batch.documents[i]);
        survey->file_bytes[batch.file] += (int64_t)batch.bytes.count;
        survey->bytes += (int64_t)batch.bytes.count;
        uint64_t so_far[] = {survey->file_hashes[batch.file], short_hash(text_slice(&batch.bytes))};
        survey->file_hashes[batch.file] = short_hash((Slice){(const char *)so_far, sizeof so_far});
        progress_show(&progress, survey->bytes + 1, "read %.0f MB of text", (double)survey->bytes / 1e6);
    }
}

bool survey_text(Span span, Survey *survey) {
    *survey = (Survey){.file_bytes = NEW(int64_t, span.files->count),
                       .file_hashes = NEW(uint64_t, span.files->count),
                       .sample_share = 1};
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok = read_all(documents, survey);
    documents_close(documents);
    if (ok && !survey->bytes) return fail("%s holds no text", span.files->items[span.begin.file]);
    return ok;
}

void survey_free(Survey *survey) {
    for (size_t i = 0; i < survey->sample.count; i++) text_free(&survey->sample.items[i].text);
    free(survey->sample.items);
    free(survey->file_bytes);
    free(survey->file_hashes);
    *survey = (Survey){0};
}

void survey_sample(const Survey *survey, double bytes, Slices *passages) {
    for (size_t i = 0; i < survey->sample.count; i++) {
        const SampledPassage *passage = &survey->sample.items[i];
        if (passage->rank < bytes / (double)survey->bytes) PUSH(passages, text_slice(&passage->text));
    }
}

bool survey_count_tokens(const Survey *survey, const Tokenizer *tokenizer, double *tokens) {
    Slices passages = {0};
    survey_sample(survey, COUNTED_BYTES, &passages);
    AUTO_FREE Slice *texts = passages.items;
    AUTO(ints_free) Ints ids = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < passages.count; i++) {
        PUSH(&ids, tokenizer->bos); // as before each document, which counts where they are short
        if (!tokenizer_encode(tokenizer, texts[i], &ids)) return false;
        bytes += texts[i].size;
    }
    *tokens = (double)survey->bytes * (double)ids.count / (double)MAX(bytes, 1);
    return true;
}
