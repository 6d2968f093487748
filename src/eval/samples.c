// Generates samples: a base model's for base-eval, and any model's while it trains.
#include "eval/samples.h"

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "chat/raw_prompt.h"
#include "data/tasks_grading.h"
#include "engine/text_engine.h"
#include "eval/excerpt.h"

enum { CONDITIONED_TOKENS = 16, UNCONDITIONED_TOKENS = 128, UNCONDITIONED_SAMPLES = 8 };
enum { OWN_PROMPT_TOKENS = 48 }; // generated after a prompt from the user's data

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

// With no engine, it makes one for `batch_rows` samples at once; 0 lets that choose.
static bool run_jobs(EvalModel eval_model, Jobs *jobs, int64_t batch_rows) {
    if (eval_model.engine) return engine_run(eval_model.engine, jobs->items, jobs->count);
    EngineOptions options = {.rows = batch_rows, .is_brief = true};
    Engine *engine = text_engine_new(eval_model.model, eval_model.tokenizer, options);
    bool ok = engine && engine_run(engine, jobs->items, jobs->count);
    engine_free(engine);
    return ok;
}

json_t *draw_samples(const Model *model, const Tokenizer *tokenizer, uint64_t seed) {
    AUTO(jobs_free) Jobs jobs = {0};
    RESERVE(&jobs, (size_t)COUNT_OF(PROMPTS) + UNCONDITIONED_SAMPLES);
    for (int i = 0; i < COUNT_OF(PROMPTS) + UNCONDITIONED_SAMPLES; i++) {
        const char *prompt = i < COUNT_OF(PROMPTS) ? PROMPTS[i] : NULL;
        if (!add_job(&jobs, model, tokenizer, prompt, random_stream(seed, i))) return NULL;
    }
    if (!run_jobs((EvalModel){.model = model, .tokenizer = tokenizer}, &jobs, 0)) return NULL;
    return texts_of(&jobs, tokenizer);
}

// ---- During training ----

static bool encode_prompt(EvalModel eval_model, const json_t *prompt, Job *job) {
    if (json_is_string(prompt)) return encode_raw_prompt(eval_model.tokenizer, json_slice(prompt), &job->tokens);
    const json_t *ids = json_object_get(prompt, "ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        PUSH(&job->tokens, (int32_t)json_integer_value(json_array_get(ids, i)));
    if (ids) return true;
    AUTO(conversation_free) Conversation conversation = {0};
    if (!prompt_from_problem(prompt, &conversation)) return false;
    ChatFormat format = chat_format_of(eval_model.tokenizer);
    int64_t context = eval_model.model->config.context;
    int64_t max_prompt_tokens = context - reply_reserve(context, job->max_tokens);
    bool was_cut;
    return render_cut_prompt(&conversation, &format, max_prompt_tokens, &job->tokens, &was_cut);
}

// Adds the job, and the start of its sample. A prompt that fills the model's context gets neither.
static bool add_prompt(EvalModel eval_model, const json_t *prompt, bool is_fixed, Jobs *jobs, json_t *samples) {
    Job job = {
        .sampling = {.top_p = 1},
        .max_tokens = is_fixed ? CONDITIONED_TOKENS : OWN_PROMPT_TOKENS,
        .random = random_stream(0, jobs->count),
    };
    // Over that many tokens, a small base model's greedy text goes round in circles.
    if (!is_fixed && json_is_string(prompt)) job.sampling = (Sampling){.temperature = 0.8, .top_k = 50, .top_p = 1};
    bool ok = encode_prompt(eval_model, prompt, &job);
    if (!ok || (int64_t)job.tokens.count >= eval_model.model->config.context) {
        job_free(&job);
        return ok;
    }
    PUSH(jobs, job);
    Slice text = json_is_string(prompt) ? json_slice(prompt) : problem_question(prompt);
    json_t *sample = json_pack("{s:o}", "prompt", excerpt_of(text, KEPT_CHARACTERS));
    if (!json_is_string(prompt))
        json_object_set_new(sample, "answer", excerpt_of(problem_solution(prompt), KEPT_CHARACTERS));
    json_array_append_new(samples, sample);
    return true;
}

static void note_sample(const json_t *sample) {
    Slice prompt = json_slice(json_object_get(sample, "prompt"));
    Slice reply = json_slice(json_object_get(sample, "reply"));
    if (json_object_get(sample, "answer")) {
        note_excerpt("sample: ", prompt);
        note_excerpt(" reply: ", reply);
        return;
    }
    AUTO(text_free) Text continued = {0};
    text_append(&continued, prompt.data, prompt.size);
    text_append(&continued, reply.data, reply.size);
    note_excerpt("sample: ", text_slice(&continued));
}

json_t *show_samples(EvalModel eval_model, const json_t *prompts) {
    AUTO_JSON json_t *fixed = json_array();
    for (int i = 0; i < COUNT_OF(PROMPTS); i++) json_array_append_new(fixed, json_string(PROMPTS[i]));
    if (!prompts) prompts = fixed;

    AUTO(jobs_free) Jobs jobs = {0};
    AUTO_JSON json_t *samples = json_array();
    for (size_t i = 0; i < json_array_size(prompts); i++)
        if (!add_prompt(eval_model, json_array_get(prompts, i), prompts == fixed, &jobs, samples)) return NULL;
    if (!jobs.count) return json_incref(samples);
    // Beside a training run there is little memory or time for compiling, so a new engine gets a batch of one.
    if (!run_jobs(eval_model, &jobs, 1)) return NULL;
    for (size_t i = 0; i < jobs.count; i++) {
        AUTO(text_free) Text reply = job_reply(&jobs.items[i], eval_model.tokenizer);
        json_t *sample = json_array_get(samples, i);
        json_object_set_new(sample, "reply", excerpt_of(text_slice(&reply), KEPT_CHARACTERS));
        note_sample(sample);
    }
    return json_incref(samples);
}
