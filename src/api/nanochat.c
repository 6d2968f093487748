// The shared library exports what this header declares, and nothing else.
#pragma GCC visibility push(default)
#include <nanochat.h>
#pragma GCC visibility pop

#include "chat/chat.h"
#include "chat/reply.h"
#include "checkpoint/checkpoint.h"
#include "device/open.h"
#include "engine/text_engine.h"
#include "eval/score.h"
#include "model/exit.h"
#include "model/quantized.h"

struct Nanochat {
    Tokenizer *tokenizer;
    Device *device;
    Model *model;
    Engine *engine;
};

struct NanochatReply {
    Engine *engine;
    Job job;
    int64_t heard;
    ReplyText decoder;
    Text text;
    bool has_ended;
};

const char *nanochat_version(void) { return NANOCHAT_VERSION; }
const char *nanochat_error(void) { return error_message(); }

// A caller built against an earlier header passes a shorter struct, whose missing members stay zero.
static bool read_options(void *ours, size_t our_size, const void *theirs) {
    size_t size = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (size < sizeof size || size > our_size))
        return fail("the options' size is %zu: set it to their sizeof, which is at most %zu in this release", size,
                    our_size);
    if (theirs) memcpy(ours, theirs, size);
    return true;
}

static bool open_parts(Nanochat *parts, NanochatOptions options) {
    if (options.threads < 0 || options.threads > 1024 || options.batch_size < 0 || options.batch_size > 1024 ||
        !(options.early_exit >= 0 && options.early_exit <= 1))
        return fail("threads and batch_size must be from 0 to 1024, and early_exit from 0 to 1");
    if (options.weight_bits && !*quantized_name(options.weight_bits)) return fail("weight_bits must be 0, 4, 8 or 16");
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    if (!checkpoint_open(&checkpoint, (ModelChoice){.path = options.model, .stage = STAGE_SFT, .step = -1}))
        return false;
    if (options.early_exit > 0 && !check_can_exit(&checkpoint.config)) return false;
    parts->tokenizer = checkpoint_tokenizer(&checkpoint, options.tokenizer);
    if (parts->tokenizer)
        parts->device = device_open(
            (DeviceOptions){.name = options.device, .threads = options.threads, .inference_only = true, .replicas = 1});
    ModelOptions held = {.inference_only = true, .weight_bits = options.weight_bits, .threads = options.threads};
    if (parts->device) parts->model = checkpoint_model(&checkpoint, &checkpoint.config, parts->device, held);
    if (!parts->model) return false;
    EngineOptions engine = {MAX(1, options.batch_size), .exit = options.early_exit > 0 ? EXIT_CONFIDENT : EXIT_NEVER,
                            .confidence = options.early_exit};
    parts->engine = text_engine_new(parts->model, parts->tokenizer, engine);
    return true;
}

Nanochat *nanochat_open(const NanochatOptions *options) {
    NanochatOptions given = {0};
    Nanochat *model = NEW(Nanochat, 1);
    if (read_options(&given, sizeof given, options) && open_parts(model, given)) return model;
    nanochat_close(model);
    return NULL;
}

void nanochat_close(Nanochat *model) {
    if (!model) return;
    engine_free(model->engine);
    model_free(model->model);
    device_close(model->device);
    tokenizer_free(model->tokenizer);
    free(model);
}

int64_t nanochat_context(const Nanochat *model) { return model->model->config.context; }

void nanochat_tokens_free(NanochatTokens *tokens) {
    free(tokens->ids);
    *tokens = (NanochatTokens){0};
}

static bool hand_over(bool ok, Ints ids, NanochatTokens *tokens) {
    *tokens = (NanochatTokens){ids.items, ids.count};
    if (!ok) nanochat_tokens_free(tokens);
    return ok;
}

bool nanochat_tokenize(const Nanochat *model, const char *text, bool begins, NanochatTokens *tokens) {
    Ints ids = {0};
    if (begins) PUSH(&ids, model->tokenizer->bos);
    bool ok = tokenizer_encode(model->tokenizer, slice_of(text), &ids);
    return hand_over(ok, ids, tokens);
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
    Ints ids = {0};
    bool ok = chat_render(&format, &conversation, (RenderOptions){.add_generation_prompt = true}, &ids, NULL);
    return hand_over(ok, ids, prompt);
}

static bool check_tokens(const Nanochat *model, NanochatTokens tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] < 0 || tokens.ids[i] >= model->model->config.vocab_size)
            return fail("the token %d is outside the model's vocabulary of %lld", tokens.ids[i],
                        (long long)model->model->config.vocab_size);
    return true;
}

bool nanochat_score(Nanochat *model, NanochatTokens tokens, float *logprobs) {
    return check_tokens(model, tokens) &&
           score_sequence(model->model, &(Ints){tokens.ids, tokens.count, tokens.count}, logprobs);
}

NanochatReply *nanochat_generate(Nanochat *model, NanochatTokens prompt, const NanochatSampling *sampling) {
    NanochatSampling given = {0};
    if (!read_options(&given, sizeof given, sampling) || !check_tokens(model, prompt)) return NULL;
    if (!(given.temperature >= 0 && given.top_p >= 0 && given.top_p <= 1) || given.top_k < 0 || given.max_tokens < 0)
        return fail_null("no sampling setting may be negative, and top_p is at most 1");
    NanochatReply *reply = NEW(NanochatReply, 1);
    *reply = (NanochatReply){.engine = model->engine, .decoder = {.tokenizer = model->tokenizer}};
    reply->job = (Job){.sampling = {given.temperature, given.top_k, given.top_p > 0 ? given.top_p : 1},
                       .max_tokens = given.max_tokens ? given.max_tokens : INT32_MAX,
                       .random = random_stream(given.seed, 0)};
    ints_append(&reply->job.tokens, prompt.ids, prompt.count);
    if (engine_submit(model->engine, &reply->job)) return reply;
    nanochat_reply_free(reply);
    return NULL;
}

// The caller gets a C string, in which a NUL would hide the text after it.
static void remove_nuls(Text *text) {
    AUTO(text_free) Text given = *text;
    *text = (Text){0};
    for (size_t i = 0; i < given.count; i++)
        if (given.items[i]) text_append(text, given.items + i, 1);
}

int nanochat_read(NanochatReply *reply, const char **text) {
    Job *job = &reply->job;
    text_free(&reply->text);
    while (!reply->text.count && !reply->has_ended) {
        if (reply->heard < job_reply_size(job)) {
            reply_text_add(&reply->decoder, job->tokens.items[job->prompt_size + reply->heard++], &reply->text);
        } else if (job->is_done && job->finish != FINISH_CANCELLED) {
            reply_text_finish(&reply->decoder, &reply->text);
            reply->has_ended = true;
        } else if (job->is_done ? !fail("the device failed while another reply was being read")
                                : !engine_step(reply->engine)) {
            return -1;
        }
        remove_nuls(&reply->text);
    }
    *text = text_slice(&reply->text).data;
    return reply->text.count > 0;
}

NanochatTokens nanochat_reply_tokens(const NanochatReply *reply) {
    return (NanochatTokens){reply->job.tokens.items + reply->job.prompt_size, reply->heard};
}

void nanochat_reply_free(NanochatReply *reply) {
    if (!reply) return;
    engine_cancel(reply->engine, &reply->job);
    job_free(&reply->job);
    text_free(&reply->decoder.pending);
    text_free(&reply->text);
    free(reply);
}
