// Prints the metrics. In Prometheus's terms, a counter only grows, and a gauge is a present value.
#include "server/metrics.h"

// The upper bound of each bucket of the histogram.
static const double BUCKET_SECONDS[LATENCY_BUCKETS] = {0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100};

void count_first_token(ServerMetrics *metrics, double seconds) {
    int bucket = 0;
    while (bucket < LATENCY_BUCKETS && seconds > BUCKET_SECONDS[bucket]) bucket++;
    metrics->first_token_counts[bucket]++;
    metrics->first_token_seconds += seconds;
}

static void describe(Text *out, const char *name, const char *type, const char *help) {
    text_printf(out, "# HELP nanochat_%s %s\n# TYPE nanochat_%s %s\n", name, help, name, type);
}

static void print_counter(Text *out, const char *name, int64_t value, const char *help) {
    describe(out, name, "counter", help);
    text_printf(out, "nanochat_%s %lld\n", name, (long long)value);
}

static void print_gauge(Text *out, const char *name, int64_t value, const char *help) {
    describe(out, name, "gauge", help);
    text_printf(out, "nanochat_%s %lld\n", name, (long long)value);
}

static void print_gauge_by_window(Text *out, const char *name, const int64_t *values, const char *help) {
    describe(out, name, "gauge", help);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        text_printf(out, "nanochat_%s{window=\"%s\"} %lld\n", name, kind == LAYERS_LONG ? "long" : "short",
                    (long long)values[kind]);
}

static void print_first_token_histogram(const ServerMetrics *metrics, Text *out) {
    describe(out, "first_token_seconds", "histogram", "From a request's arrival to its first token.");
    long long count = 0; // cumulative: each bucket includes all the shorter times
    for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        count += metrics->first_token_counts[bucket];
        text_printf(out, "nanochat_first_token_seconds_bucket{le=\"%g\"} %lld\n", BUCKET_SECONDS[bucket], count);
    }
    count += metrics->first_token_counts[LATENCY_BUCKETS];
    text_printf(out, "nanochat_first_token_seconds_bucket{le=\"+Inf\"} %lld\n", count);
    text_printf(out, "nanochat_first_token_seconds_sum %.6f\n", metrics->first_token_seconds);
    text_printf(out, "nanochat_first_token_seconds_count %lld\n", count);
}

static void print_responses(const ServerMetrics *metrics, Text *out) {
    describe(out, "responses_total", "counter", "Responses, by HTTP status.");
    for (int status = 0; status < STATUS_LIMIT; status++)
        if (metrics->responses[status])
            text_printf(out, "nanochat_responses_total{status=\"%d\"} %lld\n", status,
                        (long long)metrics->responses[status]);
}

void print_server_metrics(const ServerMetrics *metrics, Text *out) {
    const EngineStats *engine = &metrics->engine;
    print_responses(metrics, out);
    print_counter(out, "hangups_total", metrics->hangups, "Replies cut short because the client left.");
    print_first_token_histogram(metrics, out);
    print_counter(out, "prompt_tokens_total", engine->read, "Tokens of prompts that were computed.");
    print_counter(out, "cached_tokens_total", engine->reused, "Tokens of prompts that were found in the cache.");
    print_counter(out, "generated_tokens_total", engine->sampled, "Tokens sampled.");
    print_counter(out, "exited_tokens_total", engine->exited, "Tokens that came from the early exit.");
    print_counter(out, "drafted_tokens_total", engine->drafted, "Guesses at a token that the model checked.");
    print_counter(out, "accepted_tokens_total", engine->accepted, "Those guesses that were right.");
    print_counter(out, "padding_tokens_total", engine->padding, "Tokens computed only to fill a shape.");
    print_counter(out, "launches_total", engine->launches, "Programs run on the device.");
    print_counter(out, "evictions_total", engine->evictions,
                  "Replies put back in the queue because the cache was full.");
    print_counter(out, "compilations_total", engine->device.compilations, "Programs compiled.");
    print_counter(out, "bytes_to_host_total", engine->device.bytes_to_host, "Bytes fetched from the device.");
    print_gauge(out, "sequences_running", engine->running, "Replies in the batch.");
    print_gauge(out, "sequences_waiting", engine->waiting, "Replies in the queue.");
    print_gauge_by_window(out, "cache_blocks", engine->blocks, "The KV cache's size, in blocks of 32 tokens.");
    print_gauge_by_window(out, "cache_blocks_in_use", engine->blocks_in_use, "Blocks that running replies hold.");
}
