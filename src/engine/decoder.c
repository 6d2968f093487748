#include "engine/decoder.h"

#include <assert.h>

#include "engine/sampler.h"
#include "model/pass.h"

enum { MAX_CHUNK = 256, XLA_CHUNK = 64, CHUNK_GRAIN = 8 };

struct Decoder {
    const Model *model;
    KvCache cache;
    Ints cached;                      // the tokens whose keys and values it holds
    Program *programs[MAX_CHUNK + 1]; // by chunk size, compiled when first needed
};

typedef struct {
    int32_t start, last, key[2];
} Indices;

Decoder *decoder_new(const Model *model) {
    Decoder *decoder = NEW(Decoder, 1);
    // A padded chunk may reach past the context.
    *decoder = (Decoder){.model = model, .cache = kv_cache_new(model, model->config.context + XLA_CHUNK)};
    return decoder;
}

void decoder_free(Decoder *decoder) {
    if (!decoder) return;
    for (int size = 0; size <= MAX_CHUNK; size++) program_free(decoder->programs[size]);
    kv_cache_free(&decoder->cache);
    ints_free(&decoder->cached);
    free(decoder);
}

void decoder_forget(Decoder *decoder) { decoder->cached.count = 0; }

static Program *compile_chunk(const Decoder *decoder, int64_t size) {
    Graph *graph = graph_new(size == 1 ? "decode" : "prefill");
    Value tokens = graph_feed(graph, TYPE(I32, 1 + size));
    Value indices = graph_feed(graph, TYPE(I32, sizeof(Indices) / sizeof(int32_t)));
    Value settings = graph_feed(graph, TYPE(F32, 1, 3));
    Pass pass = pass_over_chunk(decoder->model, tokens, op_element(indices, 0), &decoder->cache);
    Value last = op_slice_at(pass_forward(&pass), 0, op_element(indices, 1), 1); // [1, C]
    SamplerInputs inputs = {op_slice(settings, 1, 0, 1), op_slice(settings, 1, 1, 1), op_slice(settings, 1, 2, 1),
                            RESHAPE(op_slice(indices, 0, 2, 2), 1, 2)};
    graph_fetch(sample_tokens(pass_logits(&pass, last), inputs));
    return program_compile(decoder->model->device, graph);
}

// Two shapes serve every length where compiling is slow.
static int64_t chunk_size(const Decoder *decoder, int64_t tokens) {
    if (tokens == 1) return 1;
    return decoder->model->device->compiles_quickly ? MIN(MAX_CHUNK, round_up(tokens, CHUNK_GRAIN)) : XLA_CHUNK;
}

Program *decoder_program(Decoder *decoder, int64_t tokens) {
    int64_t size = chunk_size(decoder, tokens);
    if (!decoder->programs[size]) decoder->programs[size] = compile_chunk(decoder, size);
    return decoder->programs[size];
}

bool decoder_next(Decoder *decoder, const Ints *sequence, Sampling sampling, Random *random, int32_t *token) {
    assert(sequence->count && (int64_t)sequence->count <= decoder->model->config.context);
    Ints *cached = &decoder->cached;
    size_t shared = 0; // never the last token, whose logits are wanted
    while (shared < MIN(cached->count, sequence->count - 1) && cached->items[shared] == sequence->items[shared])
        shared++;
    cached->count = shared;

    uint64_t key = random_bits(random);
    float settings[] = {(float)sampling.temperature, (float)sampling.top_k, (float)sampling.top_p};
    while (cached->count < sequence->count) {
        int64_t left = (int64_t)(sequence->count - cached->count), size = chunk_size(decoder, left),
                count = MIN(left, size);
        const int32_t *next = sequence->items + cached->count;
        int32_t tokens[1 + MAX_CHUNK] = {cached->count ? next[-1] : -1};
        memcpy(tokens + 1, next, count * sizeof *next);
        Indices indices = {(int32_t)cached->count, (int32_t)count - 1, {(int32_t)key, (int32_t)(key >> 32)}};
        Program *program = decoder_program(decoder, left);
        if (!program || !program_run(program, FEEDS(tokens, &indices, settings), FETCHES(token))) return false;
        ints_append(cached, next, count);
    }
    return true;
}
