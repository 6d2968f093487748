// A first reading of a corpus, before there is a tokenizer or a model: how much text it has, and a sample of it.
#pragma once

#include "data/documents.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    Text text;
    double rank; // drawn from [0, 1). The passages below any rank are a fair sample
} SampledPassage;

// Start from {0}.
typedef struct {
    int64_t bytes;         // of text, which differs from the files' size on disk
    int64_t *file_bytes;   // for each of the span's list of files
    uint64_t *file_hashes; // of each one's text
    ARRAY(SampledPassage) sample;
    double sample_share; // every passage of a lower rank is in the sample, which is kept to some tens of megabytes
} Survey;

bool survey_text(Span span, Survey *survey); // fails if there is no text
void survey_free(Survey *survey);

typedef ARRAY(Slice) Slices;
void survey_sample(const Survey *survey, double bytes, Slices *passages); // about that much, if it has it
bool survey_count_tokens(const Survey *survey, const Tokenizer *tokenizer, double *tokens); // an estimate, of them all
