// The C library, include/nanochat.h, which documents each function. It is a thin layer over the checkpoint reader, the
// chat renderer and the engine. Its own work is to check what callers pass, and to hand out replies as C strings.

// The shared library exports what this header declares, and nothing else.
#pragma GCC visibility push(default)
#include <nanochat.h>
#pragma GCC visibility pop

#include "chat/chat.h"
#include "chat/reply.h"
#include "checkpoint/checkpoint.h"
#include "device/open.h"
#include "engine/matcher_constraint.h"
#include "engine/text_engine.h"
#include "eval/score.h"
#include "model/exit.h"
#include "model/quantized.h"

enum { MAX_THREADS = 1024, MAX_BATCH_SIZE = 1024, MAX_BIAS = 100 };

struct Nanochat {
    Tokenizer *tokenizer;
    Device *device;
    Model *model;
    Engine *engine;
    Vocabulary *vocabulary; // NULL until a reply has a schema
};

struct NanochatReply {
    Engine *engine;
    Job job;
    LogitBias *biases; // the job borrows these two
    Matcher *matcher;
    int64_t tokens_read; // of the job's reply. The engine may be further on, as reading any reply advances them all
    ReplyText decoder;
    Text text;      // the piece that nanochat_read last returned
    bool has_ended; // the job is done, and all its text has been decoded
};

const char *nanochat_version(void) { return NANOCHAT_VERSION; }
const char *nanochat_error(void) { return error_message(); }

// Copies a caller's options struct, which may be NULL, over a zeroed one of ours. Its first member is its own size. A
// caller built against an earlier header passes a shorter struct, whose missing members stay zero.
static bool read_options(void *ours, size_t our_size, const void *theirs) {
    if (!theirs) return true;
    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof(size_t) || their_size > our_size)
        return fail("the options' size is %zu: set it to their sizeof, which is at most %zu in this release",
                    their_size, our_size);
    memcpy(ours, theirs, their_size);
    return true;
}

// ---- The model ----

static bool is_between(double value, double min, double max) { return value >= min && value <= max; } // false for NaN

static bool check_options(NanochatOptions options) {
    if (!is_between((double)options.threads, 0, MAX_THREADS) ||
        !is_between((double)options.batch_size, 0, MAX_BATCH_SIZE) || !is_between(options.early_exit, 0, 1))
        return fail("threads and batch_size must be from 0 to 1024, and early_exit from 0 to 1");
    bool is_known_width = options.weight_bits == 0 || *quantized_name(options.weight_bits) != '\0';
    if (!is_known_width) return fail("weight_bits must be 0, 4, 8 or 16");
    return true;
}

// After a failure, nanochat_close frees the parts that were opened.
static bool open_parts(Nanochat *parts, NanochatOptions options) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    ModelChoice choice = {.path = options.model, .stage = STAGE_SFT, .step = -1};
    if (!checkpoint_open(&checkpoint, choice)) return false;
    bool exits_early = options.early_exit > 0;
    if (exits_early && !check_can_exit(&checkpoint.config)) return false;

    parts->tokenizer = checkpoint_tokenizer(&checkpoint, options.tokenizer);
    if (!parts->tokenizer) return false;

    DeviceOptions device_options = {
        .name = options.device, .threads = options.threads, .inference_only = true, .replicas = 1};
    parts->device = device_open(device_options);
    if (!parts->device) return false;

    ModelOptions model_options = {.inference_only = true,
                                  .weight_bits = options.weight_bits,
                                  .context = CONTEXT_TO_FIT,
                                  .threads = options.threads};
    parts->model = checkpoint_model(&checkpoint, &checkpoint.config, parts->device, model_options);
    if (!parts->model) return false;

    EngineOptions engine_options = {
        .rows = MAX(1, options.batch_size),
        .exit = exits_early ? EXIT_CONFIDENT : EXIT_NEVER,
        .confidence = options.early_exit,
        .drafts_from_prompt = true,
    };
    parts->engine = text_engine_new(parts->model, parts->tokenizer, engine_options);
    return true;
}

Nanochat *nanochat_open(const NanochatOptions *options) {
    NanochatOptions given = {0};
    if (!read_options(&given, sizeof given, options)) return NULL;
    if (!check_options(given)) return NULL;
    Nanochat *model = NEW(Nanochat, 1);
    if (!open_parts(model, given)) {
        nanochat_close(model);
        return NULL;
    }
    return model;
}

void nanochat_close(Nanochat *model) {
    if (!model) return;
    engine_free(model->engine);
    vocabulary_free(model->vocabulary);
    model_free(model->model);
    device_close(model->device);
    tokenizer_free(model->tokenizer);
    free(model);
}

int64_t nanochat_context(const Nanochat *model) { return model->model->config.context; }

// ---- Tokens ----

void nanochat_tokens_free(NanochatTokens *tokens) {
    free(tokens->ids);
    *tokens = (NanochatTokens){0};
}

// Moves the array to the caller, and leaves `ids` empty.
static NanochatTokens hand_over(Ints *ids) {
    NanochatTokens tokens = {ids->items, ids->count};
    *ids = (Ints){0};
    return tokens;
}

bool nanochat_tokenize(const Nanochat *model, const char *text, bool begins, NanochatTokens *tokens) {
    *tokens = (NanochatTokens){0};
    AUTO(ints_free) Ints ids = {0};
    // This is not encode_raw_prompt, since the header promises that text never gives a special token.
    const Ints *start_tokens = &model->tokenizer->post_processor.before;
    if (begins) ints_append(&ids, start_tokens->items, start_tokens->count);
    if (begins && ids.count == 0) PUSH(&ids, model->tokenizer->bos);
    if (!tokenizer_encode(model->tokenizer, slice_of(text), &ids)) return false;
    *tokens = hand_over(&ids);
    return true;
}

bool nanochat_chat_prompt(const Nanochat *model, const char *system, const char *const *turns, size_t count,
                          NanochatTokens *prompt) {
    *prompt = (NanochatTokens){0};
    if (count % 2 == 0) return fail("the turns must begin and end with the user's");
    AUTO(conversation_free) Conversation conversation = {0};
    if (system) conversation_add(&conversation, ROLE_SYSTEM, slice_of(system));
    for (size_t i = 0; i < count; i++) {
        if (i % 2 == 0)
            conversation_add(&conversation, ROLE_USER, slice_of(turns[i]));
        else
            conversation_add_shown_reply(&conversation, model->tokenizer, slice_of(turns[i]));
    }

    ChatFormat format = chat_format_of(model->tokenizer);
    AUTO(ints_free) Ints ids = {0};
    if (!chat_render(&format, &conversation, (RenderOptions){.add_generation_prompt = true}, &ids, NULL)) return false;
    *prompt = hand_over(&ids);
    return true;
}

static bool check_tokens(const Nanochat *model, NanochatTokens tokens) {
    int64_t vocab_size = model->model->config.vocab_size;
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] < 0 || tokens.ids[i] >= vocab_size)
            return fail("the token %d is outside the model's vocabulary of %lld", tokens.ids[i], (long long)vocab_size);
    return true;
}

bool nanochat_score(Nanochat *model, NanochatTokens tokens, float *logprobs) {
    if (!check_tokens(model, tokens)) return false;
    Ints ids = {.items = tokens.ids, .count = tokens.count, .capacity = tokens.count}; // borrowed
    return score_sequence(model->model, &ids, logprobs);
}

// ---- Replies ----

static bool check_sampling(NanochatSampling sampling) {
    bool is_valid = sampling.temperature >= 0 && is_between(sampling.top_p, 0, 1) && sampling.top_k >= 0 &&
                    sampling.max_tokens >= 0;
    if (!is_valid) return fail("no sampling setting may be negative, and top_p is at most 1");
    if (!is_between(sampling.min_p, 0, 1)) return fail("min_p must be from 0 to 1");
    if (!is_between(sampling.repetition_penalty, 0, MAX_REPETITION_PENALTY))
        return fail("repetition_penalty must be from 0 to %d", MAX_REPETITION_PENALTY);
    if (!is_between(sampling.frequency_penalty, -MAX_PENALTY, MAX_PENALTY) ||
        !is_between(sampling.presence_penalty, -MAX_PENALTY, MAX_PENALTY))
        return fail("frequency_penalty and presence_penalty must be from -%d to %d", MAX_PENALTY, MAX_PENALTY);
    if (sampling.bias_count > 0 && !sampling.biases) return fail("bias_count is not 0, and biases is NULL");
    for (size_t i = 0; i < sampling.bias_count; i++)
        if (!is_between(sampling.biases[i].bias, -MAX_BIAS, MAX_BIAS))
            return fail("a bias must be from -%d to %d", MAX_BIAS, MAX_BIAS);
    return true;
}

// The library takes 0 for "no limit" in top_p and max_tokens, and the engine doesn't.
static Job job_for(NanochatTokens prompt, NanochatSampling sampling) {
    double top_p = sampling.top_p > 0 ? sampling.top_p : 1;
    Job job = {
        .sampling = {.temperature = sampling.temperature,
                     .top_k = sampling.top_k,
                     .top_p = top_p,
                     .min_p = sampling.min_p,
                     .repetition_penalty = sampling.repetition_penalty,
                     .frequency_penalty = sampling.frequency_penalty,
                     .presence_penalty = sampling.presence_penalty},
        .max_tokens = sampling.max_tokens > 0 ? sampling.max_tokens : INT32_MAX,
        .random = random_stream(sampling.seed, 0),
    };
    ints_append(&job.tokens, prompt.ids, prompt.count);
    return job;
}

static void add_biases(NanochatReply *reply, NanochatSampling sampling) {
    reply->biases = NEW(LogitBias, sampling.bias_count);
    for (size_t i = 0; i < sampling.bias_count; i++)
        reply->biases[i] = (LogitBias){sampling.biases[i].token, sampling.biases[i].bias};
    reply->job.biases = reply->biases;
    reply->job.bias_count = sampling.bias_count;
}

static bool add_schema(NanochatReply *reply, Nanochat *model, const char *schema) {
    if (!schema) return true;
    AUTO(grammar_release) Grammar *grammar = grammar_for_schema_text(slice_of(schema));
    if (!grammar) return false;
    if (!model->vocabulary) model->vocabulary = vocabulary_new(model->tokenizer);
    reply->matcher = matcher_new(grammar, model->vocabulary);
    reply->job.constraint = matcher_constraint(reply->matcher);
    return true;
}

// This only queues the job. The model runs when a reply is read.
NanochatReply *nanochat_generate(Nanochat *model, NanochatTokens prompt, const NanochatSampling *sampling) {
    NanochatSampling given = {0};
    if (!read_options(&given, sizeof given, sampling)) return NULL;
    if (!check_tokens(model, prompt)) return NULL;
    if (!check_sampling(given)) return NULL;

    NanochatReply *reply = NEW(NanochatReply, 1);
    reply->engine = model->engine;
    reply->job = job_for(prompt, given);
    reply->decoder.tokenizer = model->tokenizer;
    add_biases(reply, given);
    if (!add_schema(reply, model, given.json_schema) || !engine_submit(model->engine, &reply->job)) {
        nanochat_reply_free(reply);
        return NULL;
    }
    return reply;
}

// The caller gets a C string, in which a NUL would hide the text after it.
static void remove_nuls(Text *text) {
    AUTO(text_free) Text original = *text;
    *text = (Text){0};
    for (size_t i = 0; i < original.count; i++)
        if (original.items[i] != '\0') text_append(text, &original.items[i], 1);
}

// Does the next thing that the reply needs: decodes a token that is waiting, or runs the engine for more, or ends the
// text. A token may add no text, such as one that holds only part of a character.
static bool advance(NanochatReply *reply) {
    const Job *job = &reply->job;
    if (reply->tokens_read < job_reply_size(job)) {
        int32_t token = job->tokens.items[job->prompt_size + reply->tokens_read];
        reply->tokens_read++;
        reply_text_add(&reply->decoder, token, &reply->text);
        return true;
    }
    if (!job->is_done) return engine_step(reply->engine);
    // A step that fails cancels every job.
    if (job->finish == FINISH_CANCELLED) return fail("the device failed while another reply was being read");
    if (job->finish == FINISH_DEAD_END) return fail("no token of the model can go on with the JSON schema");
    reply_text_finish(&reply->decoder, &reply->text);
    reply->has_ended = true;
    return true;
}

int nanochat_read(NanochatReply *reply, const char **text) {
    text_free(&reply->text);
    while (reply->text.count == 0 && !reply->has_ended) {
        if (!advance(reply)) return -1;
        remove_nuls(&reply->text);
    }
    *text = text_slice(&reply->text).data;
    return reply->text.count > 0 ? 1 : 0;
}

NanochatTokens nanochat_reply_tokens(const NanochatReply *reply) {
    return (NanochatTokens){reply->job.tokens.items + reply->job.prompt_size, reply->tokens_read};
}

NanochatEnding nanochat_reply_ending(const NanochatReply *reply) {
    if (!reply->has_ended) return NANOCHAT_UNFINISHED;
    return reply->job.finish == FINISH_STOP ? NANOCHAT_STOPPED : NANOCHAT_CUT_SHORT;
}

void nanochat_reply_free(NanochatReply *reply) {
    if (!reply) return;
    engine_cancel(reply->engine, &reply->job);
    job_free(&reply->job);
    free(reply->biases);
    matcher_free(reply->matcher);
    text_free(&reply->decoder.pending);
    text_free(&reply->text);
    free(reply);
}
