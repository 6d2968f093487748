#include "eval/samples.h"

#include "engine/text_engine.h"
#include "os/progress.h"

enum { PROMPTED_TOKENS = 16, FREE_SAMPLES = 8, FREE_TOKENS = 128 };

static const char *const PROMPTS[] = {
    "The capital of Japan is",   "The chemical formula of water is", "If today is Monday, then yesterday was",
    "The opposite of heavy is",  "The months of the year are:",      "My favorite food is",
    "If 2*x + 1 = 9, then x is",
};

static json_t *draw(const Model *model, const Tokenizer *tokenizer, int free_samples, uint64_t seed, int64_t rows) {
    AUTO_FREE Job *jobs = NEW(Job, COUNT_OF(PROMPTS) + free_samples);
    size_t count = 0;
    bool ok = true;
    for (int i = 0; i < COUNT_OF(PROMPTS) + free_samples && ok; i++) {
        bool is_free = i >= COUNT_OF(PROMPTS);
        Job job = {.sampling = {.temperature = is_free, .top_p = 1},
                   .max_tokens = is_free ? FREE_TOKENS : PROMPTED_TOKENS,
                   .random = random_stream(seed, i)};
        PUSH(&job.tokens, tokenizer->bos);
        ok = is_free || tokenizer_encode(tokenizer, slice_of(PROMPTS[i]), &job.tokens);
        if ((int64_t)job.tokens.count < model->config.context)
            jobs[count++] = job;
        else
            job_free(&job);
    }
    Engine *engine = ok ? text_engine_new(model, tokenizer, (EngineOptions){.rows = rows, .is_brief = true}) : NULL;
    json_t *samples =
        engine && engine_run(engine, jobs, count) ? json_pack("{s:[], s:[]}", "conditioned", "unconditioned") : NULL;
    engine_free(engine);
    for (Job *job = jobs; job < jobs + count; job++) {
        AUTO(text_free) Text text = {0};
        tokenizer_decode(tokenizer, job->tokens.items + 1, job->tokens.count - 1, &text);
        json_array_append_new(json_object_get(samples, job->prompt_size > 1 ? "conditioned" : "unconditioned"),
                              json_stringn(text.items, text.count));
        job_free(job);
    }
    return samples;
}

json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed) {
    return draw(model, tokenizer, FREE_SAMPLES, seed, 0);
}

bool show_samples(const Model *model, const Tokenizer *tokenizer) {
    // Beside a training run, memory and compiling are dear: one row, and the smallest cache.
    AUTO_JSON json_t *samples = draw(model, tokenizer, 0, 0, 1);
    const json_t *texts = json_object_get(samples, "conditioned");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        Slice text = json_slice(json_array_get(texts, i));
        AUTO_FREE char *line = duplicate(text.data, text.size);
        for (size_t j = 0; j < text.size; j++)
            if ((unsigned char)line[j] < ' ') line[j] = ' ';
        note("sample: %s", line);
    }
    return samples;
}
