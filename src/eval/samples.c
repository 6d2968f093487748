// Generates a base model's samples, with an engine that lives only for the call.
#include "eval/samples.h"

#include "chat/raw_prompt.h"
#include "engine/text_engine.h"
#include "os/progress.h"

enum { CONDITIONED_TOKENS = 16, UNCONDITIONED_TOKENS = 128, UNCONDITIONED_SAMPLES = 8 };

static const char *const PROMPTS[] = {
    "The capital of Japan is",   "The chemical formula of water is", "If today is Monday, then yesterday was",
    "The opposite of heavy is",  "The months of the year are:",      "My favorite food is",
    "If 2*x + 1 = 9, then x is",
};

typedef ARRAY(Job) Jobs;

static void jobs_free(Jobs *jobs) {
    for (size_t i = 0; i < jobs->count; i++) job_free(&jobs->items[i]);
    free(jobs->items);
}

// `prompt` is NULL for an unconditioned sample. A prompt that fills the model's context gets no job.
static bool add_job(Jobs *jobs, const Model *model, const Tokenizer *tokenizer, const char *prompt, Random random) {
    Job job = {
        .sampling = {.temperature = prompt ? 0 : 1, .top_p = 1},
        .max_tokens = prompt ? CONDITIONED_TOKENS : UNCONDITIONED_TOKENS,
        .random = random,
    };
    bool ok = encode_raw_prompt(tokenizer, slice_of(prompt ? prompt : ""), &job.tokens);
    if (ok && (int64_t)job.tokens.count < model->config.context)
        PUSH(jobs, job);
    else
        job_free(&job);
    return ok;
}

static json_t *texts_of(const Jobs *jobs, const Tokenizer *tokenizer) {
    json_t *samples = json_pack("{s:[], s:[]}", "conditioned", "unconditioned");
    for (size_t i = 0; i < jobs->count; i++) {
        const Job *job = &jobs->items[i];
        AUTO(text_free) Text text = {0};
        size_t hidden = count_start_tokens(tokenizer, job->tokens.items, job->prompt_size);
        tokenizer_decode(tokenizer, job->tokens.items + hidden, job->tokens.count - hidden, &text);
        const char *kind = job->sampling.temperature == 0 ? "conditioned" : "unconditioned";
        json_array_append_new(json_object_get(samples, kind), json_stringn(text.items, text.count));
    }
    return samples;
}

// `batch_rows` is how many samples are generated at once; 0 lets the engine choose.
static json_t *generate(const Model *model, const Tokenizer *tokenizer, int unconditioned_count, uint64_t seed,
                        int64_t batch_rows) {
    AUTO(jobs_free) Jobs jobs = {0};
    RESERVE(&jobs, (size_t)COUNT_OF(PROMPTS) + unconditioned_count);
    for (int i = 0; i < COUNT_OF(PROMPTS) + unconditioned_count; i++) {
        const char *prompt = i < COUNT_OF(PROMPTS) ? PROMPTS[i] : NULL;
        if (!add_job(&jobs, model, tokenizer, prompt, random_stream(seed, i))) return NULL;
    }
    Engine *engine = text_engine_new(model, tokenizer, (EngineOptions){.rows = batch_rows, .is_brief = true});
    bool ok = engine && engine_run(engine, jobs.items, jobs.count);
    engine_free(engine);
    return ok ? texts_of(&jobs, tokenizer) : NULL;
}

json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed) {
    return generate(model, tokenizer, UNCONDITIONED_SAMPLES, seed, 0);
}

// Line ends and other control characters become spaces.
static void note_on_one_line(Slice text) {
    AUTO_FREE char *line = duplicate(text.data, text.size);
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)line[i] < ' ') line[i] = ' ';
    note("sample: %s", line);
}

bool show_samples(const Model *model, const Tokenizer *tokenizer) {
    // Beside a training run there is little memory or time for compiling, so the engine gets a batch of one.
    int64_t batch_rows = 1;
    AUTO_JSON json_t *samples = generate(model, tokenizer, 0, 0, batch_rows);
    if (!samples) return false;
    const json_t *texts = json_object_get(samples, "conditioned");
    for (size_t i = 0; i < json_array_size(texts); i++) note_on_one_line(json_slice(json_array_get(texts, i)));
    return true;
}
