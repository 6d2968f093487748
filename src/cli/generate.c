#include "engine/generate.h"
#include "base/progress.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/common.h"

typedef struct {
    ReplyText *stream; // NULL if nothing is printed as it comes
    double first_token_at;
    int64_t tokens;
} Listener;

static bool on_token(void *context, int32_t token) {
    Listener *listener = context;
    if (!listener->tokens++) listener->first_token_at = seconds_now();
    return !listener->stream || stream_token(listener->stream, token);
}

static bool add_sample(Decoder *decoder, Request request, const Ints *prompt, json_t *samples) {
    AUTO(ints_free) Ints sequence = {0};
    AUTO(text_free) Text text = {0};
    Finish finish;
    ints_append(&sequence, prompt->items, prompt->count);
    if (!generate(decoder, request, &sequence, &finish)) return false;
    const int32_t *ids = sequence.items + prompt->count;
    size_t count = sequence.count - prompt->count;
    ReplyText *stream = ((Listener *)request.listener)->stream;
    if (stream)
        stream_end(stream);
    else if (!samples)
        print_ids(ids, count);
    if (finish == FINISH_CONTEXT)
        note("Stopped at the end of the model's context of %lld tokens", (long long)request.context);
    if (!samples) return true;
    if (request.tokenizer) tokenizer_decode(request.tokenizer, ids, count, &text);
    json_array_append_new(samples, json_pack("{s:o, s:s%, s:s}", "ids", json_from_ids(ids, count), "text",
                                             text_slice(&text).data, text.count, "finish_reason",
                                             finish == FINISH_STOP ? "stop" : "length"));
    return true;
}

static json_t *stats_of(const Device *device, const Listener *listener, double started) {
    double now = seconds_now(), first = listener->tokens ? listener->first_token_at : now;
    return json_pack("{s:I, s:I, s:I, s:f, s:f}", "compilations", (json_int_t)device->stats.compilations, "cache_hits",
                     (json_int_t)device->stats.cache_hits, "bytes_to_host", (json_int_t)device->stats.bytes_to_host,
                     "first_token_ms", 1000 * (first - started), "tokens_per_second",
                     listener->tokens > 1 ? (double)(listener->tokens - 1) / (now - first) : 0.0);
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base"};
    PromptFlags prompt = {0};
    Listener listener = {0};
    Request request = {.on_token = on_token, .listener = &listener};
    int64_t seed, sample_count = 1;
    declare_prompt(flags, &prompt);
    flag_integer(flags, "num-samples|n", &sample_count, 1, 1 << 20, "continuations of the prompt");
    declare_sampling(flags, &request.sampling, &request.max_tokens, &seed);
    declare_model(flags, &loaded);
    declare_device(flags, &loaded.device_options);
    AUTO(ints_free) Ints ids = {0};
    if (!flags_parse(flags) || !loaded_open_with_prompt(&loaded, prompt, &ids)) return false;

    ReplyText stream = {.tokenizer = loaded.tokenizer};
    listener.stream = loaded.tokenizer && !flags->json ? &stream : NULL;
    request.tokenizer = loaded.tokenizer;
    request.context = loaded.model->config.context;
    AUTO_JSON json_t *samples = flags->json ? json_array() : NULL;
    double started = seconds_now();
    Decoder *decoder = decoder_new(loaded.model);
    bool ok = true;
    for (int64_t i = 0; i < sample_count && ok; i++) {
        Random random = random_stream(seed, i);
        request.random = &random;
        ok = add_sample(decoder, request, &ids, samples);
    }
    if (ok && samples)
        print_json(json_pack("{s:O, s:o}", "samples", samples, "stats", stats_of(loaded.device, &listener, started)));
    decoder_free(decoder);
    return ok;
}

const Command generate_command = {"generate", "continue a prompt",
                                  "nanochat generate --prompt 'Once upon a time' --max-tokens 64", run};
